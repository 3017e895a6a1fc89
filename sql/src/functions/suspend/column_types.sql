-- The data types of a source's columns, whether or not they have names.
CREATE OR REPLACE FUNCTION tidings._column_types(
    rule tidings.rules, relation regclass, source text, path name[] DEFAULT '{}'
) RETURNS text[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_agg(format_type(c.type, c.modifier) ORDER BY c.place)
    FROM tidings._resolve($1, relation, 'source', source, path) AS r, concat('NULL::', relation) AS no_row,
        tidings._describe(format('SELECT * FROM (%s) AS q (%s)',
            tidings._bind(r.query, no_row, no_row, no_row, 'NULL::text'),
            (SELECT string_agg('c' || n, ', ') FROM generate_series(1, cardinality(r.types)) AS n)), path) AS c
$$;
