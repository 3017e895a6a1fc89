-- Joins a stem and an ending into a name, cutting the stem as far as PostgreSQL's 63 bytes require.
CREATE OR REPLACE FUNCTION tidings._shorten(stem text, ending text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT substr((ending || stem)::name, length(ending) + 1) || ending
$$;
