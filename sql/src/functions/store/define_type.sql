-- The definition of a type as _type_versions holds it.
CREATE OR REPLACE FUNCTION tidings._define_type(type tidings.notification_types, path name[]) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key CONSTANT text[] := ARRAY(SELECT unnest(type.key));
    names text[];
    nulls text;
    attributes jsonb;
    wrong text;
BEGIN
    SELECT array_agg(a.name ORDER BY a.place),
        string_agg(format('CAST(NULL AS %s) AS c%s', a.data_type, a.place), ', ' ORDER BY a.place)
    INTO names, nulls
    FROM tidings._parse_attributes(type.name, type.attributes, path) AS a;

    FOREACH wrong IN ARRAY key LOOP
        IF array_position(names, wrong) IS NULL THEN
            PERFORM tidings._refuse('type', type.name,
                format('the key names %s, which is not an attribute', coalesce(to_json(wrong)::text, 'NULL')),
                coalesce(tidings._suggest(wrong, names),
                    format('The attributes are %s.', array_to_string(names, ', '))),
                'key', array_to_string(key, ', '),
                length(array_to_string(key[:array_position(key, wrong)], ', ')) - length(wrong) + 1, length(wrong));
        ELSIF cardinality(array_positions(key, wrong)) > 1 THEN
            PERFORM tidings._refuse('type', type.name, format('the key names %s twice', to_json(wrong)),
                'Name it once.');
        END IF;
    END LOOP;

    SELECT jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
        'name', names[c.place],
        'type', format_type(c.type, c.modifier),
        'base', CASE
            WHEN b.type = c.type AND b.built_in THEN NULL
            WHEN b.built_in THEN format_type(b.type, b.modifier)
            WHEN b.kind = 'e' THEN 'enum'
            WHEN b.kind = 'c' THEN 'composite'
            ELSE 'other'
        END)) ORDER BY c.place)
    INTO attributes
    FROM tidings._describe('SELECT ' || nulls, path) AS c, tidings._base_type(c.type) AS b;
    RETURN jsonb_build_object('name', type.name, 'attributes', attributes, 'key', key);
END
$$;
