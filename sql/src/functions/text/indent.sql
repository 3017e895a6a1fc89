-- Indents lines of generated code by one level.
CREATE OR REPLACE FUNCTION tidings._indent(lines text[]) RETURNS text[]
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT '    ' || line FROM unnest(lines) WITH ORDINALITY AS l (line, place) ORDER BY place)
$$;
