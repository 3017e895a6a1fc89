-- The columns that these names mean: the one spelled exactly so, or else the one that SQL would take the name for.
CREATE OR REPLACE FUNCTION tidings._column_names(rule_name text, relation regclass, names text[]) RETURNS text[]
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known CONSTANT text[] := ARRAY(SELECT name FROM tidings._columns(relation));
    meant text[] := '{}';
    given text;
BEGIN
    FOREACH given IN ARRAY names LOOP
        IF given = ANY (known) THEN
            meant := meant || given;
        ELSIF lower(given COLLATE "C") = ANY (known) THEN
            meant := meant || lower(given COLLATE "C");
        ELSE
            PERFORM tidings._refuse('rule', rule_name,
                format('table %s has no column %s', relation, coalesce(to_json(given)::text, 'NULL')),
                tidings._suggest_column(given, relation));
        END IF;
    END LOOP;
    RETURN meant;
END
$$;
