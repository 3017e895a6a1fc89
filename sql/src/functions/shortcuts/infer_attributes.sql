-- The attributes for a source's columns, with the names and data types that PostgreSQL gives them.
CREATE OR REPLACE FUNCTION tidings._infer_attributes(rule tidings.rules, relation regclass, source text, path name[])
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    query CONSTANT text := (tidings._resolve(rule, relation, 'source', source, path)).query;
    no_row CONSTANT text := 'NULL::' || relation;
    attributes text;
    nameless int;
BEGIN
    SELECT string_agg(format('%I %s', name, format_type(type, modifier)), ', ' ORDER BY place),
        min(place) FILTER (WHERE name = '?column?')
    INTO attributes, nameless
    FROM tidings._describe(tidings._bind(query, no_row, no_row, no_row, 'NULL::text'), path);
    IF attributes IS NULL THEN
        PERFORM tidings._refuse('rule', rule.name, 'the source has no columns',
            'A source reads like SELECT NEW.id, NEW.total.', 'source', source, 1, length(source));
    ELSIF nameless IS NOT NULL THEN
        PERFORM tidings._refuse('rule', rule.name, format('column %s of the source has no name', nameless),
            'Name it with AS.', 'source', source, coalesce(min(start), 1), min(length(item)))
        FROM tidings._select_list(source) WHERE place = nameless;
    END IF;
    RETURN attributes;
EXCEPTION WHEN duplicate_column OR invalid_table_definition OR undefined_column OR too_many_columns THEN
    PERFORM tidings._refuse('rule', rule.name, SQLERRM,
        'Each column of the source becomes an attribute. Give it a name of its own with AS, and a definite type.',
        'source', source, 1, length(source));
END
$$;
