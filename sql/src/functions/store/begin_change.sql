-- Runs before each statement that changes the store.
CREATE OR REPLACE FUNCTION tidings._begin_change() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- disable_after compiles nothing. Its writer holds a table that the store's current holder may be waiting for.
    IF current_setting('tidings.firing', true) IS DISTINCT FROM 'spent' THEN
        PERFORM tidings._lock_store();
    END IF;
    RETURN NULL;
END
$$;
