-- A suspended rule's event with the names that its columns have now. A watch forgets those that were dropped.
CREATE OR REPLACE FUNCTION tidings._follow_event(rule tidings.rules, away tidings._suspended_rules, target regclass)
RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH listed AS (
        SELECT place, token, name, tidings._renamed_column($2.names, $2.target, name) AS renamed
        FROM tidings._tokens($2.event) WHERE depth > 0 AND name IS NOT NULL
    ), remaining AS (
        SELECT * FROM listed WHERE NOT $1._watch OR renamed IN (SELECT name FROM tidings._columns(target))
    )
    SELECT CASE
        WHEN count(*) = 0 OR (count(*) = (SELECT count(*) FROM listed) AND bool_and(renamed = name)) THEN $2.event
        ELSE (SELECT left($2.event, min(start)) FROM tidings._tokens($2.event) WHERE token = '(')
            || string_agg(quote_ident(renamed), ', ' ORDER BY place)
            || (SELECT substr($2.event, max(start)) FROM tidings._tokens($2.event) WHERE token = ')')
    END
    FROM remaining
$$;
