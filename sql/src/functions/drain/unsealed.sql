-- The outbox rows up to `last_serial`, of the transactions in `span`, which the tick `previous` had not sealed.
--
-- A cursor on the serial would lose late commits, and a scan from the snapshot's xmin would read again everything that
-- was written since the oldest open transaction began. This reads one stretch of the index.
--
-- It pins no setting, so that it is inlined into its callers. They pin search_path, and the planner settings that keep
-- it on the index: a table of the ring goes from empty to millions of rows faster than its statistics do.
CREATE OR REPLACE FUNCTION tidings._unsealed(previous tidings._ticks, span int8range, last_serial bigint)
RETURNS SETOF tidings._ring
LANGUAGE sql STABLE AS $$
    SELECT * FROM tidings._ring AS r
    WHERE r.xid >= pg_catalog.lower(span)::text::xid8
      AND r.xid < coalesce(pg_catalog.upper(span), 9223372036854775807)::text::xid8
      AND r.serial <= last_serial
      AND (r.serial > previous.last_serial
           OR r.serial > previous.settled_serial AND NOT pg_catalog.pg_visible_in_snapshot(r.xid, previous.snapshot))
$$;
