-- Puts the given SQL in place of each of $1, $2, ... in a query.
CREATE OR REPLACE FUNCTION tidings._bind(query text, VARIADIC arguments text[]) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(
        space || CASE WHEN token ~ '^[$][0-9]+$' THEN arguments[substr(token, 2)::int] ELSE token END,
        '' ORDER BY place)
    FROM tidings._tokens(query)
$$;
