-- Lets only the installer change a row.
CREATE OR REPLACE FUNCTION tidings._guard_row() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM tidings._check_installer(format('change %s', TG_RELID::regclass));
    RETURN coalesce(NEW, OLD);
END
$$;
