-- The tick that follows tick `after`. If there is none yet, waits for outbox rows to commit and seals them in a new
-- one. It returns without a tick after `patience`, or as soon as `digest` is not `known_digest`. The digest is taken
-- after the tick's snapshot, so a caller that reads the versions whenever it changes knows those of all the tick's
-- rows.
--
-- The last row has the digest and the tick. Before it come up to `max_rows` rows of a new tick's batch, in no order and
-- with their data as _open_batch gives it. If they are all, the caller needs no cursor, which costs as much as the tick.
-- If they may not be, `transactions` has the batch's in their order, unless there could be more than a million.
--
-- Writers send no NOTIFY, which would serialise their commits. This watches the snapshot, which changes whenever a
-- writing transaction ends, and looks at the ring only then. Until it finds rows it writes nothing.
--
-- The caller commits at once, at READ COMMITTED with synchronous_commit on, and writes no outbox row: a snapshot does
-- not list its own transaction as running.
--
-- Locks: ACCESS SHARE on the ring, for `patience` at most.
CREATE OR REPLACE FUNCTION tidings._next_tick(
    after bigint, known_digest bigint, patience interval, max_rows int DEFAULT 0, max_bytes int DEFAULT 0)
RETURNS TABLE (xid xid8, serial bigint, at timestamptz, version int, bytes int, data text, effect smallint,
    digest bigint, id bigint, first bigint, count bigint, mark bigint, transactions bigint[])
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET enable_hashagg = off
SET enable_memoize = off SET jit = off SET max_parallel_workers_per_gather = 0
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    deadline timestamptz := clock_timestamp() + patience;
    is_utf8 boolean := getdatabaseencoding() = 'UTF8';
    previous tidings._ticks;
    tick tidings._ticks;
    examined pg_snapshot;
    snapshot pg_snapshot;
    xids int8multirange;
    last_serial bigint;
    pending bigint;
    are_few boolean;
    awake_until timestamptz;
    unchanged text;
BEGIN
    -- While events flow, that is the last tick.
    SELECT * INTO STRICT previous FROM tidings._ticks AS t ORDER BY t.id DESC LIMIT 1;
    IF previous.id <> after THEN
        SELECT * INTO STRICT previous FROM tidings._ticks AS t WHERE t.id = after;
        SELECT * INTO tick FROM tidings._ticks AS t WHERE t.id = after + 1;
    END IF;
    examined := previous.snapshot;

    WHILE tick.id IS NULL LOOP
        snapshot := pg_current_snapshot();
        IF digest IS NULL OR snapshot::text <> examined::text THEN
            -- Read after the snapshot, so that it covers every row that the snapshot sees.
            last_serial := pg_sequence_last_value('tidings._serial');
            xids := tidings._unseen(examined) - tidings._unseen(snapshot);
            RETURN QUERY
            SELECT r.xid, r.serial, r.at, r.version, octet_length(r.data),
                   CASE WHEN octet_length(r.data) > max_bytes THEN NULL
                        WHEN is_utf8 THEN r.data
                        ELSE tidings._sendable(r.data) END,
                   r.effect, NULL::bigint, NULL::bigint, NULL::bigint, NULL::bigint, NULL::bigint, NULL::bigint[]
            FROM unnest(xids) AS span
            CROSS JOIN LATERAL (SELECT * FROM tidings._unsealed(previous, span, last_serial) OFFSET 0) AS r
            LIMIT max_rows;
            GET DIAGNOSTICS pending = ROW_COUNT;
            IF pending = max_rows THEN
                are_few := upper(xids) - pg_snapshot_xmax(examined)::text::bigint <= 1000000;
                SELECT sum(t.count), array_agg(t.xid::text::bigint ORDER BY t.last_serial) FILTER (WHERE are_few)
                INTO pending, transactions FROM tidings._transactions(previous, xids, last_serial) AS t;
            END IF;
            digest := tidings._catalog_digest();
            IF pending > 0 THEN
                tick := tidings._add_tick(previous, snapshot, last_serial, pending);
                EXIT;
            END IF;
            examined := snapshot;
        END IF;
        EXIT WHEN digest IS DISTINCT FROM known_digest OR clock_timestamp() >= deadline;
        -- A row that has been written is mostly committed sooner than the shortest sleep ends. This is tried once.
        IF awake_until IS NULL AND pg_sequence_last_value('tidings._serial') > previous.last_serial THEN
            awake_until := clock_timestamp() + interval '0.5 ms';
        END IF;
        unchanged := examined::text;
        WHILE clock_timestamp() < awake_until AND pg_current_snapshot()::text = unchanged LOOP
        END LOOP;
        -- A millisecond while events flow, rising to seven after 0.35 s without one. Waking is most of an idle adapter's
        -- cost, so it evaluates only this.
        WHILE pg_current_snapshot()::text = unchanged AND clock_timestamp() < deadline AND pg_sleep(
            least(0.0069, greatest(0.0009, date_part('epoch', clock_timestamp() - previous.at) / 50))) IS NOT NULL LOOP
        END LOOP;
    END LOOP;

    digest := coalesce(digest, tidings._catalog_digest());
    id := tick.id;
    first := tick.first;
    count := tick.count;
    mark := tick.mark;
    RETURN NEXT;
END
$$;
COMMENT ON FUNCTION tidings._next_tick IS 'Called by the adapter';
