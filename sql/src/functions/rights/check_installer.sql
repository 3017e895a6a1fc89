-- Refuses a caller who lacks the installer's rights.
CREATE OR REPLACE FUNCTION tidings._check_installer(deed text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT pg_has_role(tidings._installer(), 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('only %s may %s', tidings._installer(), deed);
    END IF;
END
$$;
