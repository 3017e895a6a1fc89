-- The sessions of this database that hold the advisory lock whose key is the bytes of "tidings" and `last_byte`.
CREATE OR REPLACE FUNCTION tidings._lock_holders(last_byte int) RETURNS SETOF int
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT pid FROM pg_locks
    WHERE locktype = 'advisory' AND granted AND objsubid = 1
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND classid = x'74696469'::int::oid AND objid = (x'6e677300'::int + last_byte)::oid
$$;
COMMENT ON FUNCTION tidings._lock_holders IS 'Called by the adapter';
