-- Splits "a int, b text" into names, which keep their letter case, and the names of data types that exist.
CREATE OR REPLACE FUNCTION tidings._parse_attributes(type text, written text, path name[])
RETURNS TABLE (place int, name text, data_type text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on AS $$
DECLARE
    -- The added comma ends the last attribute as the others end.
    list CONSTANT text := tidings._enclosable('type', type, 'attributes', coalesce(written, '')) || ',';
    example CONSTANT text := 'Write a name and a data type for each attribute, as in: id bigint, "due at" timestamptz.';
    names text[] := '{}';
    type_start int;
    problem text;
    t record;
BEGIN
    FOR t IN SELECT * FROM tidings._tokens(list) LOOP
        IF name IS NULL THEN
            name := CASE t.kind WHEN 'word' THEN t.token ELSE t.name END;
            problem := CASE
                WHEN name IS NULL OR name = '' THEN 'the name of an attribute is missing'
                WHEN octet_length(name) > 63 THEN 'the name of an attribute has more than 63 bytes'
                WHEN name = ANY (names) THEN format('two attributes are named %s', to_json(name))
                WHEN cardinality(names) = 1600 THEN 'it has more than 1600 attributes'
            END;
            IF problem IS NOT NULL THEN
                PERFORM tidings._refuse('type', type, problem, example,
                    'attributes', written, t.start, length(t.token));
            END IF;
            names := names || name;
        ELSIF t.token <> ',' OR t.depth > 0 THEN
            data_type := coalesce(data_type || t.space, '') || t.token;
            type_start := coalesce(type_start, t.start);
        ELSIF data_type IS NULL THEN
            PERFORM tidings._refuse('type', type, format('attribute %s has no data type', to_json(name)), example,
                'attributes', written, t.start);
        ELSE
            BEGIN
                PERFORM tidings._execute(format('SELECT %L::pg_catalog.regtype', data_type), path);
                -- regtype also takes a number, and the pseudo-types, of which no value can be sent.
                PERFORM FROM tidings._describe(format('SELECT CAST(NULL AS %s) AS attribute', data_type), path);
            EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR invalid_schema_name
                OR feature_not_supported THEN
                PERFORM tidings._refuse('type', type, format('attribute %s: %s', to_json(name), SQLERRM),
                    coalesce(tidings._suggest(split_part(data_type, '(', 1), ARRAY(
                        SELECT unnest(ARRAY[typname, format_type(oid, NULL)]) FROM pg_type
                        WHERE typtype IN ('b', 'd', 'e', 'm', 'r') AND typcategory <> 'A') || '{int,decimal}'),
                        example),
                    'attributes', written, type_start, length(data_type));
            END;
            place := cardinality(names);
            RETURN NEXT;
            SELECT NULL, NULL, NULL INTO name, data_type, type_start;
        END IF;
    END LOOP;
END
$$;
