-- Makes the database its source's original, unless it is a copy. If it has been restored into another cluster since the
-- last tick, seals all that the outbox holds.
--
-- The last tick's snapshot then says nothing about new transactions, nor a new snapshot about restored rows. With
-- writers locked out, every row is committed, and the serial alone can tell these rows from later ones. The rows of the
-- dump get a tick of their own: one of their ids may have been given out again, and two transactions that were taken
-- for one would be sent out of order.
--
-- Locks: only after a restore, SHARE on the ring.
-- Errors: lock_not_available while a transaction that has written events is open.
CREATE OR REPLACE FUNCTION tidings._settle_restore() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '50ms'
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET enable_hashagg = off
SET enable_memoize = off SET jit = off SET max_parallel_workers_per_gather = 0
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    previous tidings._ticks := (SELECT t FROM tidings._ticks AS t ORDER BY t.id DESC LIMIT 1);
    dumped bigint := (SELECT serial FROM tidings._restored);
    settled bigint;
    pending bigint;
BEGIN
    IF tidings._copy_of() IS NULL THEN
        PERFORM tidings._become_original();
    END IF;
    IF NOT tidings._is_restored(previous) THEN
        RETURN;
    END IF;
    LOCK tidings._ring IN SHARE MODE;
    -- The last is a fresh value, so that settled_serial rises at every restore and marks its tick.
    FOREACH settled IN ARRAY ARRAY[
        CASE WHEN dumped > previous.settled_serial THEN greatest(dumped, previous.last_serial) END,
        nextval('tidings._serial')
    ] LOOP
        CONTINUE WHEN settled IS NULL;
        SELECT coalesce(sum(t.count), 0) INTO pending FROM tidings._transactions(previous, '{[0,)}', settled) AS t;
        previous.cluster := (SELECT system_identifier FROM pg_control_system());
        previous.settled_serial := settled;
        previous := tidings._add_tick(previous, pg_current_snapshot(), settled, pending);
    END LOOP;
END
$$;
COMMENT ON FUNCTION tidings._settle_restore IS 'Called by the adapter';
