-- Lets a role, and its members, run an adapter and read tidings.status. It gets functions and no table, so it sees the
-- events and nothing else, and can write neither rules nor events. Every install repeats it, to cover new functions.
CREATE OR REPLACE FUNCTION tidings.grant_adapter(role regrole) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM tidings._check_installer('appoint an adapter');
    EXECUTE format('GRANT USAGE ON SCHEMA tidings TO %s', role);
    EXECUTE format('GRANT SELECT ON tidings.status TO %s', role);
    EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', (
        SELECT string_agg(oid::regprocedure::text, ', ') FROM pg_proc
        WHERE pronamespace = 'tidings'::regnamespace AND obj_description(oid, 'pg_proc') = 'Called by the adapter'
    ), role);
END
$$;
