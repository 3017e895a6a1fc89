-- The transactions among `xids` that have outbox rows up to `last_serial` which the tick `previous` had not sealed.
-- Like _unsealed, it is inlined, and needs its callers' settings.
CREATE OR REPLACE FUNCTION tidings._transactions(previous tidings._ticks, xids int8multirange, last_serial bigint)
RETURNS TABLE (xid xid8, first_serial bigint, last_serial bigint, count bigint)
LANGUAGE sql STABLE AS $$
    SELECT found.*
    FROM pg_catalog.unnest(xids) AS span
    CROSS JOIN LATERAL (
        SELECT r.xid, pg_catalog.min(r.serial), pg_catalog.max(r.serial), pg_catalog.count(*)
        FROM tidings._unsealed(previous, span, last_serial) AS r
        GROUP BY r.xid
    ) AS found
$$;
