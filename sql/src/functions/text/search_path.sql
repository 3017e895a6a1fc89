-- A value for search_path with these schemas, in which neither they nor a temporary object can hide a built-in.
CREATE OR REPLACE FUNCTION tidings._search_path(path name[]) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat_ws(', ', 'pg_catalog', string_agg(quote_ident(schema), ', ' ORDER BY place), 'pg_temp')
    FROM unnest(path) WITH ORDINALITY AS p (schema, place)
    WHERE NOT starts_with(schema, 'pg_')
$$;
