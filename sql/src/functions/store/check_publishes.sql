-- Refuses a type's "publishes" unless it is a filter on its attributes. Names are matched and constructs refused as a
-- broker does it; PostgreSQL then checks the grammar and the data types.
--
-- Errors: TD003, with the place in the text.
CREATE OR REPLACE FUNCTION tidings._check_publishes(type_name text, written text, attributes jsonb) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keywords CONSTANT text[] := '{and,or,not,in,between,is,"null",like,escape,true,false,cast,as}';
    type_endings CONSTANT text[] := '{precision,varying,with,without,time,zone}';
    example CONSTANT text := 'A filter reads like region IN (''north'', ''east'') AND total > 100.';
    known CONSTANT jsonb := '{"_source": "text", "_type": "text", "_id": "text", "_time": "timestamptz"}'::jsonb
        || (SELECT jsonb_object_agg(a ->> 'name', CASE
                WHEN a ->> 'base' = 'enum' THEN 'text'
                WHEN a ->> 'base' IN ('composite', 'other') THEN 'json'
                ELSE coalesce(a ->> 'base', a ->> 'type')
            END) FROM jsonb_array_elements(attributes) AS a);
    names CONSTANT text[] := ARRAY(SELECT jsonb_object_keys(known));
    test text := '';
    in_type boolean := false;
    spelled text;
    meant text[];
    problem text;
    t record;
BEGIN
    FOR t IN
        SELECT *, lag(lower(token), 1, '(') OVER w AS previous, lead(lower(token), 1, '') OVER w AS next,
            lead(kind, 1, '') OVER w AS next_kind, kind = 'word' AND name = ANY (keywords) AS is_keyword
        FROM tidings._tokens(tidings._enclosable('type', type_name, 'filter', written)) WINDOW w AS (ORDER BY place)
    LOOP
        in_type := t.kind = 'word' AND NOT t.is_keyword AND (t.previous IN ('::', 'as')
            OR (in_type AND t.name = ANY (type_endings)) OR t.next = ANY (type_endings)
            OR (t.next_kind = 'string' AND to_regtype(quote_ident(t.name)) IS NOT NULL));
        meant := NULL;
        IF t.kind = 'symbol' THEN
            IF t.token !~ '^([(),.]|::|[0-9].*|(=|<>|!=|<=?|>=?)[-+]?)$' AND NOT (t.token IN ('-', '+')
                AND t.next ~ '^[0-9.]' AND (t.previous ~ '^[(,=<>!]' OR t.previous = ANY (keywords))) THEN
                problem := format('the operator %s is not supported in a filter', t.token);
            END IF;
        ELSIF t.is_keyword THEN
            IF t.name = 'is' AND t.next NOT IN ('not', 'null') THEN
                problem := 'IS takes only NULL or NOT NULL in a filter';
            END IF;
        ELSIF t.name IS NOT NULL AND NOT in_type THEN
            spelled := CASE t.kind WHEN 'word' THEN t.token ELSE t.name END;
            meant := ARRAY(SELECT n FROM unnest(names) AS n
                WHERE n = spelled OR (t.kind = 'word' AND NOT known ? spelled AND lower(n) = lower(spelled)));
            IF t.next = '(' OR t.next_kind = 'string' THEN
                problem := format('%s is not supported in a filter', t.token);
            ELSIF cardinality(meant) <> 1 THEN
                PERFORM tidings._refuse('type', type_name, format('it has no attribute %s', to_json(spelled)),
                    coalesce(tidings._suggest(spelled, names), example), 'filter', written, t.start, length(t.token));
            ELSIF t.next IN ('::', 'as') THEN
                problem := 'a filter can cast only constants';
            ELSIF known ->> meant[1] ~ '^jsonb?$|range$|\]$' AND t.next <> 'is' THEN
                problem := format('a filter can test attribute %s only with IS NULL', to_json(meant[1]));
            END IF;
        END IF;
        IF problem IS NOT NULL THEN
            PERFORM tidings._refuse('type', type_name, problem, example, 'filter', written, t.start, length(t.token));
        END IF;
        test := test || t.space || coalesce('(NULL::' || (known ->> meant[1]) || ')', t.token);
    END LOOP;

    BEGIN
        PERFORM FROM tidings._describe(format('SELECT 1 AS one WHERE (%s)', test), '{}');
    EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported THEN
        PERFORM tidings._refuse('type', type_name, SQLERRM, example, 'filter', written, 1, length(written));
    END;
END
$$;
