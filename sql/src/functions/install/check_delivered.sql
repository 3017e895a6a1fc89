-- Errors: object_in_use if a committed event has not been acknowledged.
CREATE OR REPLACE FUNCTION tidings._check_delivered() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    events CONSTANT bigint := (SELECT backlog_events FROM tidings._read_status());
BEGIN
    IF events > 0 THEN
        RAISE object_in_use USING
            MESSAGE = format('%s not been delivered',
                CASE events WHEN 1 THEN '1 event has' ELSE events || ' events have' END),
            HINT = 'Stop the writers and let an adapter finish, or discard the events with `tidings uninstall --force`.';
    END IF;
END
$$;
