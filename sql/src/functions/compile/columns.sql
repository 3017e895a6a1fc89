-- The columns of a table, a view or a composite type, numbered from 1.
CREATE OR REPLACE FUNCTION tidings._columns(relation oid) RETURNS TABLE (place int, name text, type oid, modifier int)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT row_number() OVER (ORDER BY attnum), attname, atttypid, atttypmod
    FROM pg_attribute
    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum
$$;
