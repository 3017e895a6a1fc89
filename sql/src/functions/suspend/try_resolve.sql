-- A condition, an action or a source as _query_of prints it, or NULL if it does not fit the tables.
CREATE OR REPLACE FUNCTION tidings._try_resolve(
    rule tidings.rules, relation regclass, part text, written text, path name[]
) RETURNS text
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (tidings._resolve(rule, relation, part, written, path)).query;
EXCEPTION WHEN SQLSTATE 'TD002' THEN
    RETURN NULL;
END
$$;
