-- Who holds the source's lock, and whether that role may run an adapter. Any role can take an advisory lock, and a
-- secret key would not help, since pg_locks shows every key to everybody. A prepared transaction has no pid or role.
CREATE OR REPLACE FUNCTION tidings._source_holders() RETURNS TABLE (pid int, role name, is_adapter boolean)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    -- A transaction otherwise keeps its first list of sessions.
    SELECT pg_stat_clear_snapshot();
    SELECT h.pid, a.usename, EXISTS (
        SELECT FROM pg_proc AS p, aclexplode(p.proacl) AS granted
        WHERE p.oid = 'tidings._lock_source'::regproc AND pg_has_role(a.usesysid, granted.grantee, 'MEMBER'))
    FROM tidings._lock_holders(1) AS h (pid) LEFT JOIN pg_stat_activity AS a ON a.pid = h.pid
    WHERE a.pid IS NOT NULL OR h.pid IS NULL;
$$;
COMMENT ON FUNCTION tidings._source_holders IS 'Called by the adapter';
