-- Whether a query selects all the columns of something.
CREATE OR REPLACE FUNCTION tidings._has_star(query text) RETURNS boolean
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM (SELECT token, lag(lower(token)) OVER (ORDER BY place) AS previous FROM tidings._tokens(query)) AS t
        WHERE token = '*' AND previous IN ('.', ',', 'select', 'distinct'))
$$;
