-- If the database has been restored into another cluster since the last tick, seals all that the outbox holds.
--
-- The last tick's snapshot then says nothing about new transactions, nor a new snapshot about restored rows. With
-- writers locked out, every row is committed, and the serial alone can tell these rows from later ones.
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
    this_cluster bigint := (SELECT system_identifier FROM pg_control_system());
    settled bigint;
    pending bigint;
BEGIN
    IF previous.cluster = this_cluster
       AND pg_snapshot_xmax(previous.snapshot) <= pg_snapshot_xmax(pg_current_snapshot()) THEN
        RETURN;
    END IF;
    LOCK tidings._ring IN SHARE MODE;
    -- A fresh value, so that settled_serial rises at every restore and marks its tick.
    settled := nextval('tidings._serial');
    SELECT coalesce(sum(t.count), 0) INTO pending FROM tidings._transactions(previous, '{[0,)}', settled) AS t;
    previous.cluster := this_cluster;
    previous.settled_serial := settled;
    PERFORM tidings._add_tick(previous, pg_current_snapshot(), settled, pending);
END
$$;
