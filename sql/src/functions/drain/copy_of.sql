-- The database of this cluster that this one was copied from and still shares its source name with, or NULL. An original
-- that was dropped or renamed has made way, as for a restore.
CREATE OR REPLACE FUNCTION tidings._copy_of() RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT o.name::text
    FROM tidings._original AS o JOIN pg_database AS d ON (d.oid, d.datname) = (o.database, o.name)
    WHERE o.cluster = (SELECT system_identifier FROM pg_control_system()) AND o.name <> current_database()
$$;
COMMENT ON FUNCTION tidings._copy_of IS 'Called by the adapter';
