-- Whether the transaction ids of a tick's snapshot are another cluster's.
CREATE OR REPLACE FUNCTION tidings._is_restored(tick tidings._ticks) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT tick.cluster <> system_identifier
        OR pg_snapshot_xmax(tick.snapshot) > pg_snapshot_xmax(pg_current_snapshot())
    FROM pg_control_system()
$$;
