-- Runs a statement whose names are looked up in these schemas.
CREATE OR REPLACE FUNCTION tidings._execute(statement text, path name[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
BEGIN
    PERFORM tidings._use_path(path);
    EXECUTE statement;
END
$$;
