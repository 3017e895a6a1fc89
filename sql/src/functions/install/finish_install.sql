-- The last step of every install.
CREATE OR REPLACE FUNCTION tidings._finish_install() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    REVOKE ALL ON ALL ROUTINES IN SCHEMA tidings FROM PUBLIC;
END
$$;
