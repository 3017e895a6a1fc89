-- The SET clauses of the function that runs these queries of a rule. Each clause costs time on every row, so there are
-- only those on which the queries, their casts and to_json depend.
--
-- Even search_path is left out if the queries read only the row and use only built-in types and invariable functions.
-- They are bound already, _statements qualifies every name, and so nothing is left for a writer's path to change.
CREATE OR REPLACE FUNCTION tidings._settings(rule tidings.rules, queries regprocedure[]) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    needed text[] := '{}';
    -- Whether a value of any type may be printed or read, and whether the locale may matter besides.
    any_type boolean;
    localised boolean;
    runs_users_code boolean;
    looks_names_up boolean;
    c record;
    path name[];
BEGIN
    SELECT NOT bool_and(t.invariable), bool_or(t.localised), NOT bool_and(t.built_in), NOT bool_and(t.row_local)
    INTO any_type, localised, runs_users_code, looks_names_up
    FROM unnest(queries) AS q, tidings._traits(q) AS t;
    -- Comparing or sorting arrays and rows calls the operator classes of their members, which the tree does not name.
    looks_names_up := looks_names_up OR EXISTS (
        SELECT FROM pg_proc AS p
        WHERE p.oid = ANY (queries) AND (
            EXISTS (SELECT FROM regexp_matches(p.prosqlbody::text, ' :(?:result|const)type ([0-9]+)', 'g') AS m
                    WHERE m[1]::oid >= 16384)
            OR tidings._query_of(p.oid) ~ '[$][123](?![)][.])'));
    -- An action can set off anybody's triggers.
    IF rule.action IS NOT NULL THEN
        SELECT true, true, true INTO any_type, localised, runs_users_code;
    END IF;

    FOR c IN
        SELECT DISTINCT u.given <> u.wanted AS is_cast, g.category AS given_category, w.category AS wanted_category,
            tidings._type_settings(u.given) AS given, tidings._type_settings(u.wanted) AS wanted,
            greatest(u.given, u.wanted) >= 16384 AS users_type
        FROM unnest(queries) AS q, unnest(tidings._query_types(q), tidings._event_types(q)) AS u (given, wanted),
            tidings._base_type(u.given) AS g, tidings._base_type(u.wanted) AS w
        WHERE u.wanted IS NOT NULL
    LOOP
        needed := needed || c.wanted || c.given;
        -- Unlike to_json, a cast to text prints dates in the session's style, and one to timetz adds its zone.
        IF c.is_cast AND c.given_category IN ('D', 'A') THEN
            needed := needed || '{TimeZone}' || CASE WHEN c.wanted_category <> 'D' THEN ARRAY['DateStyle'] END;
        END IF;
        runs_users_code := runs_users_code OR (c.is_cast AND c.users_type);
        any_type := any_type OR runs_users_code OR c.wanted IS NULL OR c.given IS NULL;
        -- to_json would call a cast to json that the owner of a type added later.
        looks_names_up := looks_names_up OR c.users_type;
    END LOOP;

    -- The queries are bound already, but a user's function looks its names up when it runs.
    IF runs_users_code THEN
        SELECT array_agg(schema ORDER BY first) INTO path
        FROM (SELECT p.schema, min(p.place) AS first
              FROM (SELECT n._path FROM tidings.rule_notifications AS n WHERE n.rule = $1.name UNION SELECT '{}') AS n,
                  unnest(n._path || $1._path) WITH ORDINALITY AS p (schema, place)
              GROUP BY p.schema) AS schemas;
    END IF;
    -- The reg* types, which need quote_all_identifiers, also read and print names by the path.
    looks_names_up := looks_names_up OR any_type OR 'quote_all_identifiers' = ANY (needed) OR rule.on_error = 'skip';

    RETURN concat(CASE WHEN looks_names_up IS NOT FALSE THEN 'SET search_path = ' || tidings._search_path(path) END, (
        SELECT string_agg(format(E'\nSET %s = %L', s.name, coalesce(s.value, p.reset_val)), '')
        FROM (VALUES
            ('TimeZone', 'UTC', any_type),
            ('DateStyle', 'ISO, MDY', any_type),
            ('IntervalStyle', 'postgres', any_type),
            ('extra_float_digits', '1', any_type),
            ('bytea_output', 'hex', any_type),
            ('quote_all_identifiers', 'off', runs_users_code),
            -- With this off, a policy is an error; the outbox has one for every author but the installer.
            ('row_security', 'on', runs_users_code OR rule._author <> 0),
            -- These keep the database's own value.
            ('lc_monetary', NULL, any_type),
            ('lc_numeric', NULL, localised),
            ('lc_time', NULL, localised),
            ('default_text_search_config', NULL, localised)
        ) AS s (name, value, called_for) JOIN pg_settings AS p USING (name)
        WHERE s.called_for OR s.name = ANY (needed)));
END
$$;
