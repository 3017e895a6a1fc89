-- The ids of the transactions whose work a snapshot does not see.
CREATE OR REPLACE FUNCTION tidings._unseen(snapshot pg_snapshot) RETURNS int8multirange
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN int8multirange(int8range(pg_snapshot_xmax(snapshot)::text::bigint, NULL)) + coalesce(
        (SELECT range_agg(int8range(xid::text::bigint, xid::text::bigint, '[]')) FROM pg_snapshot_xip(snapshot) AS xid),
        '{}');
END
$$;
