-- Each use of a changed row in a query as _query_of prints it. The field is NULL where the whole row is used.
CREATE OR REPLACE FUNCTION tidings._row_fields(query text) RETURNS TABLE (place int, parameter text, field text)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM (
        SELECT t.place, token,
            CASE WHEN lead(token) OVER w = ')' AND lead(token, 2) OVER w = '.' THEN lead(name, 3) OVER w END
        FROM tidings._tokens(query) AS t WINDOW w AS (ORDER BY t.place)
    ) AS uses
    WHERE token IN ('$1', '$2', '$3')
$$;
