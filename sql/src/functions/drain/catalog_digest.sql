-- A number that changes with the source's name, the versions that exist, what is advertised and the backfills to do.
-- Whoever changes any but the first has written the store's lock anew.
CREATE OR REPLACE FUNCTION tidings._catalog_digest() RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT hashtextextended(i.name, l.xmin::text::bigint) FROM tidings._identity AS i, tidings._store_lock AS l);
END
$$;
