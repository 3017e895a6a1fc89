-- The last migration that this database has had.
CREATE OR REPLACE FUNCTION tidings._schema_version() RETURNS int
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT max(version) FROM tidings._migrations
$$;
COMMENT ON FUNCTION tidings._schema_version IS 'Called by the adapter';
