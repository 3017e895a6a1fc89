-- The queries of a rule with today's names, each under the comment that says which text of the store it came from.
CREATE OR REPLACE FUNCTION tidings._current_queries(rule tidings.rules) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(jsonb_object_agg(c.note, tidings._query_of(c.function)), '{}')
    FROM tidings._compiled($1._author, $1._id) AS c
    WHERE c.is_query AND c.note IS NOT NULL
$$;
