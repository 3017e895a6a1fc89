-- The expression in a compiled query of the form SELECT expression, or NULL if the query has any other form.
CREATE OR REPLACE FUNCTION tidings._expression_of(function oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT left(s.item, coalesce(
        (SELECT start - 2 FROM tidings._tokens(s.item) WHERE token = 'AS' AND depth = 0), length(s.item)))
    FROM tidings._query_of(function) AS query, tidings._select_list(query) AS s
    WHERE s.place = 1 AND s.start + length(s.item) > length(query)
$$;
