-- The transactions among `xids` that have outbox rows up to `last_serial` which the tick `previous` had not sealed.
--
-- A cursor on the serial would lose late commits, and a scan from the snapshot's xmin would read again everything that
-- was written since the oldest open transaction began. This reads one stretch of the index for each range of `xids`.
--
-- It pins no setting, so that it is inlined into its callers. They pin search_path, and the planner settings that keep
-- it on the index: a table of the ring goes from empty to millions of rows faster than its statistics do.
CREATE OR REPLACE FUNCTION tidings._transactions(previous tidings._ticks, xids int8multirange, last_serial bigint)
RETURNS TABLE (xid xid8, first_serial bigint, last_serial bigint, count bigint)
LANGUAGE sql STABLE AS $$
    SELECT found.*
    FROM pg_catalog.unnest(xids) AS span
    CROSS JOIN LATERAL (
        SELECT r.xid, pg_catalog.min(r.serial), pg_catalog.max(r.serial), pg_catalog.count(*)
        FROM tidings._ring AS r
        WHERE r.xid >= pg_catalog.lower(span)::text::xid8
          AND r.xid < coalesce(pg_catalog.upper(span), 9223372036854775807)::text::xid8
          AND r.serial <= last_serial
          AND (r.serial > previous.last_serial
               OR r.serial > previous.settled_serial
                  AND NOT pg_catalog.pg_visible_in_snapshot(r.xid, previous.snapshot))
        GROUP BY r.xid
    ) AS found
$$;
