-- Records how far the broker has an incarnation. The number goes down when a broker has lost events, which keeps the
-- cleaner away from them while they are sent again.
--
-- It neither waits for the disk nor for an open set_source: a lost record only delays cleaning.
CREATE OR REPLACE FUNCTION tidings._acknowledge(of_incarnation bigint, sequence bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM tidings._source WHERE incarnation = of_incarnation AND acknowledged <> sequence FOR UPDATE SKIP LOCKED;
    IF FOUND THEN
        PERFORM set_config('synchronous_commit', 'off', true);
        UPDATE tidings._source SET acknowledged = sequence;
    END IF;
END
$$;
