-- Tries to make this session the database's one adapter, until it ends. It does not wait, since a statement that waits
-- holds a snapshot and so holds back vacuum.
--
-- Locks: a session-level advisory lock, whose key is the bytes of "tidings" and a 1.
CREATE OR REPLACE FUNCTION tidings._lock_source() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN pg_try_advisory_lock(x'746964696e677301'::bigint);
END
$$;
COMMENT ON FUNCTION tidings._lock_source IS 'Called by the adapter';
