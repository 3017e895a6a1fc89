-- Whether a compiled action calls disable_after.
CREATE OR REPLACE FUNCTION tidings._counts_firings(action oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM pg_depend
        WHERE classid = 'pg_proc'::regclass AND objid = action
            AND refclassid = 'pg_proc'::regclass AND refobjid = 'tidings.disable_after'::regproc)
$$;
