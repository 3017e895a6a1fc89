-- The row of the view tidings.status. The backlog is the committed events whose acknowledgement is not recorded. It is
-- counted on the index, so the cost follows the backlog and not the size of the outbox.
--
-- Locks: none once it returns. A monitor's open transaction would otherwise keep the whole ring from being cleaned.
CREATE OR REPLACE FUNCTION tidings._read_status(
    OUT source text, OUT incarnation text, OUT schema_version int, OUT adapter_connected boolean,
    OUT backlog_events bigint, OUT backlog_age interval, OUT outbox_bytes bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET enable_hashagg = off
SET enable_memoize = off SET jit = off SET max_parallel_workers_per_gather = 0
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    acknowledged bigint;
    whole tidings._ticks;
    xids int8multirange := '{[0,)}';
    oldest bigint[];
BEGIN
    SELECT s.name, lpad(to_hex(s.incarnation), 16, '0'), s.acknowledged INTO source, incarnation, acknowledged
    FROM tidings._source AS s;
    schema_version := tidings._schema_version();
    adapter_connected := EXISTS (SELECT FROM tidings._source_holders() AS h WHERE h.is_adapter);
    outbox_bytes := (
        SELECT sum(pg_total_relation_size('tidings._outbox_' || slot)) FROM generate_series(0, 2) AS slot);

    whole := tidings._find_tick(acknowledged, 'infinity');
    IF NOT tidings._is_restored(whole) AND whole.settled_serial = (
        SELECT t.settled_serial FROM tidings._ticks AS t ORDER BY t.id DESC LIMIT 1) THEN
        xids := tidings._unseen(whole.snapshot);
    END IF;
    SELECT coalesce(sum(t.count), 0) - greatest(0, acknowledged - (whole.first + whole.count - 1)),
           min(ARRAY[t.first_serial, t.xid::text::bigint])
    INTO backlog_events, oldest
    FROM tidings._transactions(whole, xids, 9223372036854775807) AS t;
    SELECT clock_timestamp() - r.at INTO backlog_age
    FROM tidings._ring AS r WHERE r.xid = oldest[2]::text::xid8 AND r.serial = oldest[1];

    -- Rolls the block back, which gives up its locks and keeps its variables.
    RAISE SQLSTATE 'TD000';
EXCEPTION WHEN SQLSTATE 'TD000' THEN
    RETURN;
END
$$;
COMMENT ON FUNCTION tidings._read_status IS 'Called by the adapter';

-- Replacing the view would wait for every open transaction that has read it.
DO $$
BEGIN
    IF to_regclass('tidings.status') IS NULL THEN
        CREATE VIEW tidings.status AS SELECT * FROM tidings._read_status();
    END IF;
END
$$;
