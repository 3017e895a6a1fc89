-- The ids of the transactions whose work a snapshot does not see. Its text, xmin:xmax:running, is rewritten as ranges,
-- since a query would start the executor.
CREATE OR REPLACE FUNCTION tidings._unseen(snapshot pg_snapshot) RETURNS int8multirange
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts text[] := string_to_array(snapshot::text, ':');
BEGIN
    RETURN format('{%s[%s,)}', regexp_replace(parts[3], '([0-9]+),?', E'[\\1,\\1],', 'g'), parts[2])::int8multirange;
END
$$;
