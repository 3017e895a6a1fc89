-- Who this source is, and how far the broker has acknowledged it.
CREATE OR REPLACE FUNCTION tidings._read_source(
    OUT name text, OUT incarnation bigint, OUT parent bigint, OUT begins_after bigint, OUT acknowledged bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT s.name, s.incarnation, s.parent, s.begins_after, s.acknowledged
    INTO STRICT name, incarnation, parent, begins_after, acknowledged
    FROM tidings._source AS s;
END
$$;
COMMENT ON FUNCTION tidings._read_source IS 'Called by the adapter';
