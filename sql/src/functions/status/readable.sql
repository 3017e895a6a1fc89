-- A query as _query_of prints it, put back into the words of a rule and on one line.
CREATE OR REPLACE FUNCTION tidings._readable(query text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH marked AS (
        SELECT *, lead(token) OVER w IN ('$1', '$2', '$3') AND lead(token, 2) OVER w = ')'
            AND lead(token, 3) OVER w = '.' AS opens_row
        FROM tidings._tokens(query) WINDOW w AS (ORDER BY place)
    ), worded AS (
        SELECT place, left(translate(space, E'\n', ' '), 1) || CASE
            WHEN opens_row OR lag(opens_row, 2) OVER w THEN ''
            -- A bare column stays bare.
            WHEN token = '$3' AND lag(opens_row) OVER w THEN ''
            WHEN lag(token, 2) OVER w = '$3' AND lag(opens_row, 3) OVER w THEN ''
            WHEN token = '$1' THEN 'OLD'
            WHEN token = '$2' THEN 'NEW'
            WHEN token = '$3' THEN 'coalesce(NEW, OLD)'
            WHEN token = '$4' THEN 'TG_OP'
            ELSE token
        END AS piece
        FROM marked WINDOW w AS (ORDER BY place)
    )
    SELECT string_agg(piece, '' ORDER BY place) FROM worded
$$;
