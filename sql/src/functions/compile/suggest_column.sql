-- A hint for a column that none of these tables has.
CREATE OR REPLACE FUNCTION tidings._suggest_column(wrong text, VARIADIC relations regclass[]) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(
        tidings._suggest(wrong, array_agg(quote_ident(c.name))),
        format('The columns of %s are %s.', relations[1],
            string_agg(quote_ident(c.name), ', ' ORDER BY c.place) FILTER (WHERE r = relations[1] AND c.place <= 50)))
    FROM (SELECT DISTINCT unnest(relations)) AS given (r), tidings._columns(r) AS c
$$;
