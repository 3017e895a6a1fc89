-- The role that owns Tidings in this database.
CREATE OR REPLACE FUNCTION tidings._installer() RETURNS regrole
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT nspowner::regrole FROM pg_namespace WHERE nspname = 'tidings'
$$;
