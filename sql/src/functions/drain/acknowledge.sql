-- Records how far the broker has an incarnation, and says whether it could. The number goes down when a broker has lost
-- events, which keeps the cleaner away from them while they are sent again.
--
-- It waits neither for the disk nor for an open set_source. A record that a crash loses is made again.
CREATE OR REPLACE FUNCTION tidings._acknowledge(of_incarnation bigint, sequence bigint) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM FROM tidings._identity WHERE incarnation = of_incarnation FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM set_config('synchronous_commit', 'off', true);
    UPDATE tidings._ticks SET acknowledged = sequence
    WHERE id = (SELECT last_tick FROM tidings._source) AND acknowledged <> sequence;
    RETURN true;
END
$$;
COMMENT ON FUNCTION tidings._acknowledge IS 'Called by the adapter';
