-- Whether a table of the ring has a committed row that `tick` had not sealed. No restore may have followed the tick.
CREATE OR REPLACE FUNCTION tidings._holds_unsealed(outbox regclass, tick tidings._ticks) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
DECLARE
    holds boolean;
BEGIN
    EXECUTE format(
        'SELECT EXISTS (SELECT FROM %1$s WHERE xid >= pg_snapshot_xmax($1) AND serial > $2)
             OR EXISTS (SELECT FROM %1$s WHERE xid = ANY (ARRAY(SELECT pg_snapshot_xip($1))) AND serial > $2)', outbox)
    INTO holds USING tick.snapshot, tick.settled_serial;
    RETURN holds;
END
$$;
