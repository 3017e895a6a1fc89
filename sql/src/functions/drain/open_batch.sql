-- Opens the cursor `tidings_batch` on a tick's batch, less its first `skip` rows. Data of more than `max_bytes` is left
-- in the table and given as NULL, and so is data that cannot be converted to UTF-8.
--
-- Transactions come in the order of their last serial, and each one's rows in the order of theirs. A transaction that
-- changes a row after another has committed its change takes a later serial than all of the other's, so each row's
-- changes stay in order. Only the transactions are sorted; their rows stream from the index. The adapter puts the rows
-- that come with _next_tick in this same order.
--
-- Finding the transactions takes a pass over the batch, unless the caller has them from _next_tick. It then gives their
-- ids in that order as `runs`, where each range stands for all the ids in it, rising.
--
-- Locks: ACCESS SHARE on the ring, until the caller's transaction ends.
CREATE OR REPLACE FUNCTION tidings._open_batch(tick_id bigint, skip bigint, max_bytes int, runs int8range[] DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET enable_hashagg = off
SET enable_memoize = off SET jit = off SET max_parallel_workers_per_gather = 0
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    batch refcursor := 'tidings_batch';
    previous tidings._ticks;
    tick tidings._ticks;
    xids int8multirange := '{[0,)}';
    is_utf8 boolean := getdatabaseencoding() = 'UTF8';
BEGIN
    SELECT * INTO STRICT previous FROM tidings._ticks AS t WHERE t.id = tick_id - 1;
    SELECT * INTO STRICT tick FROM tidings._ticks AS t WHERE t.id = tick_id;
    IF tick.settled_serial = previous.settled_serial THEN
        xids := tidings._unseen(previous.snapshot) - tidings._unseen(tick.snapshot);
    END IF;

    -- A lateral subquery with ORDER BY can only be the inner side of a nested loop, which keeps both orders.
    OPEN batch NO SCROLL FOR
    SELECT r.xid, r.serial, r.at, r.version, octet_length(r.data) AS bytes,
           CASE WHEN octet_length(r.data) > max_bytes THEN NULL
                WHEN is_utf8 THEN r.data
                ELSE tidings._sendable(r.data) END AS data,
           r.effect
    FROM (
        SELECT unnest(runs)
        UNION ALL
        (SELECT int8range(t.xid::text::bigint, t.xid::text::bigint, '[]')
         FROM tidings._transactions(previous, xids, tick.last_serial) AS t
         WHERE runs IS NULL ORDER BY t.last_serial)
    ) AS t (run)
    CROSS JOIN LATERAL (
        SELECT * FROM tidings._unsealed(previous, t.run, tick.last_serial) AS r ORDER BY r.xid, r.serial
    ) AS r
    OFFSET skip;
END
$$;
COMMENT ON FUNCTION tidings._open_batch IS 'Called by the adapter';
