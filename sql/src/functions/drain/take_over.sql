-- Makes this the session that drains for the adapter whose other session, `holder`, has the source's lock. It says
-- false if that session does not have it here.
--
-- A frozen adapter may have left a session in the middle of a batch, whose locks would stop all cleaning. That session
-- is ended, if the caller's own rights allow it.
--
-- Locks: a shared session-level advisory lock, whose key is the bytes of "tidings" and a 2. It only marks the session.
CREATE OR REPLACE FUNCTION tidings._take_over(holder int) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    earlier CONSTANT int[] := ARRAY(SELECT tidings._lock_holders(2) EXCEPT SELECT pg_backend_pid());
    session int;
BEGIN
    IF holder NOT IN (SELECT tidings._lock_holders(1)) THEN
        RETURN false;
    END IF;
    FOREACH session IN ARRAY earlier LOOP
        BEGIN
            PERFORM pg_terminate_backend(session);
        EXCEPTION WHEN insufficient_privilege THEN
            RAISE WARNING 'session % of an earlier adapter belongs to another role, and is left to time out', session;
        END;
    END LOOP;
    RETURN pg_try_advisory_lock_shared(x'746964696e677302'::bigint);
END
$$;
COMMENT ON FUNCTION tidings._take_over IS 'Called by the adapter';
