-- Gives an epoch above `known`, the highest that the brokers remember, and above all that this database has given.
--
-- A restore puts the stored one back, perhaps while the broker that has the highest is forgotten or out of reach. So
-- the clock, in microseconds, is a floor too.
CREATE OR REPLACE FUNCTION tidings._raise_epoch(known bigint) RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
    UPDATE tidings._ticks AS t
    SET epoch = greatest(t.epoch + 1, known + 1, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint)
    WHERE t.id = (SELECT last_tick FROM tidings._source)
    RETURNING t.epoch
$$;
COMMENT ON FUNCTION tidings._raise_epoch IS 'Called by the adapter';
