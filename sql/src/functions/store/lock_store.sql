-- Makes changes to the store take turns, until the transaction ends. Being an update, it also fails a transaction whose
-- snapshot lacks the previous change, where a plain lock would let it compile from stale rows.
CREATE OR REPLACE FUNCTION tidings._lock_store() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    UPDATE tidings._store_lock SET turn = turn WHERE true
$$;
