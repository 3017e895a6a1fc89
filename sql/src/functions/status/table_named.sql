-- The relation that a name means in these schemas, or NULL if the caller finds none.
CREATE OR REPLACE FUNCTION tidings._table_named(written text, path name[]) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN tidings._find_table(NULL, written, path);
EXCEPTION WHEN SQLSTATE 'TD002' OR insufficient_privilege THEN
    RETURN NULL;
END
$$;
