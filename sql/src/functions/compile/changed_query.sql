-- The query that tells whether an update changed one of the columns in a rule's event. UPDATE OF would miss a change
-- made by a BEFORE trigger, and fire for a column set to the value that it had.
CREATE OR REPLACE FUNCTION tidings._changed_query(rule tidings.rules, relation regclass) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    listed record;
    tests text[];
BEGIN
    FOR listed IN
        SELECT l.name, l.start, b.*
        FROM tidings._parse_event(rule) AS e, unnest(e.columns, e.starts) AS l (name, start)
            LEFT JOIN tidings._columns(relation) AS c ON c.name = l.name
            LEFT JOIN tidings._base_type(c.type) AS b ON true
        ORDER BY l.start
    LOOP
        IF listed.type IS NULL THEN
            PERFORM tidings._refuse('rule', rule.name,
                format('table %s has no column %s', relation, to_json(listed.name)),
                tidings._suggest_column(listed.name, relation), 'event', rule.event, listed.start, length(listed.name));
        END IF;
        -- Other types have no equality (json), a loose one (box, citext) or may hold such a type: compare their bytes.
        tests := tests || format(CASE
            WHEN listed.built_in AND (listed.category IN ('B', 'D', 'I', 'N', 'R', 'S', 'T', 'V')
                OR listed.type::regtype = ANY ('{uuid,bytea,jsonb}'::regtype[]))
            THEN '($1).%1$I IS DISTINCT FROM ($2).%1$I'
            ELSE 'record_image_ne(ROW(($1).%1$I), ROW(($2).%1$I))'
        END, listed.name);
    END LOOP;
    RETURN 'SELECT ' || coalesce(array_to_string(tests, ' OR '), 'true');
END
$$;
