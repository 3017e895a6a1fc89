-- Records that the source's name belongs to this database.
CREATE OR REPLACE FUNCTION tidings._become_original() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE tidings._original AS o SET cluster = c.system_identifier, database = d.oid, name = d.datname
    FROM pg_control_system() AS c, pg_database AS d
    WHERE d.datname = current_database() AND (o.cluster, o.database, o.name) <> (c.system_identifier, d.oid, d.datname)
$$;
