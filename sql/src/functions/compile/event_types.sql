-- The data types of the attributes that a compiled source returns. Other queries have none.
CREATE OR REPLACE FUNCTION tidings._event_types(function oid) RETURNS oid[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(
        SELECT c.type FROM pg_proc AS p JOIN pg_type AS t ON t.oid = p.prorettype, tidings._columns(t.typrelid) AS c
        WHERE p.oid = function ORDER BY c.place)
$$;
