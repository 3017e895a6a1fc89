-- Runs before each statement that changes the store.
CREATE OR REPLACE FUNCTION tidings._begin_change() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM tidings._lock_store();
    RETURN NULL;
END
$$;
