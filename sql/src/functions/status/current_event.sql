-- A rule's event with today's names for its columns. The query that compares them has them in the order written.
CREATE OR REPLACE FUNCTION tidings._current_event(rule tidings.rules, queries jsonb) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(t.space || CASE WHEN f.field <> t.name THEN quote_ident(f.field) ELSE t.token END, ''
        ORDER BY t.place)
    FROM tidings._parse_event($1) AS e CROSS JOIN tidings._tokens($1.event) AS t
        LEFT JOIN (
            SELECT field, row_number() OVER (ORDER BY place) AS number
            FROM tidings._row_fields(queries ->> format('ON %L %s', $1.relation, $1.event)) WHERE parameter = '$1'
        ) AS f ON f.number = array_position(e.starts, t.start)
$$;
