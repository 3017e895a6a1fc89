-- What a column that a suspension recorded is called now. A dropped column leaves its name to any that replaces it.
CREATE OR REPLACE FUNCTION tidings._renamed_column(names jsonb, relation oid, name text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce((
        SELECT attname::text FROM pg_attribute
        WHERE attrelid = relation AND attnum = (names -> relation::text -> 'columns' -> name)::int AND NOT attisdropped
    ), name)
$$;
