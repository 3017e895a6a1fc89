-- Compiles the source of one of a rule's notifications, from its current text if _compile kept that.
CREATE OR REPLACE FUNCTION tidings._compile_source(
    rule tidings.rules, relation regclass, notification tidings.rule_notifications, number int, kept jsonb
) RETURNS regprocedure
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    written CONSTANT text := notification.source;
    note CONSTANT text := 'Source: ' || written;
    attributes CONSTANT jsonb := tidings._attributes_for(rule, notification.type);
    event_type CONSTANT text := tidings._object_name(rule, 'event_' || number);
    declaration text;
    resolved record;
    function regprocedure;
    detail text;
    mismatch int;
BEGIN
    SELECT string_agg(format('%I %s', a ->> 'name', a ->> 'type'), ', ') INTO declaration
    FROM jsonb_array_elements(attributes) AS a;
    resolved := tidings._resolve(rule, relation, 'source', coalesce(kept ->> note, written), notification._path);
    IF cardinality(resolved.types) <> jsonb_array_length(attributes) THEN
        PERFORM tidings._refuse('rule', rule.name,
            format('type %s has %s attributes, but the source gives %s columns',
                to_json(notification.type), jsonb_array_length(attributes), cardinality(resolved.types)),
            format('Select one column for each of: %s.', declaration), 'source', written,
            coalesce((SELECT start FROM tidings._select_list(written) WHERE place = jsonb_array_length(attributes) + 1),
                (SELECT max(start + length(item)) FROM tidings._select_list(written)), 1));
    END IF;

    EXECUTE format('CREATE TYPE %s AS (%s)', event_type, declaration);
    function := tidings._create_query(rule, relation, 'source_' || number, event_type, cardinality(resolved.types),
        tidings._type_literals(resolved.query, attributes), notification._path, note);
    IF kept ->> note IS NULL THEN
        PERFORM tidings._check_runs(rule, relation, function, notification._path);
    END IF;
    RETURN function;
EXCEPTION
    WHEN invalid_function_definition THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
        mismatch := substring(detail FROM '\m[0-9]+\M');
        PERFORM tidings._refuse('rule', rule.name,
            format('column %s of the source is %s, which cannot be assigned to attribute %s of type %s', mismatch,
                resolved.types[mismatch]::regtype, attributes -> mismatch - 1 -> 'name', to_json(notification.type)),
            format('Columns are assigned by position. Reorder them, or cast this one to %s.',
                attributes -> mismatch - 1 ->> 'type'),
            'source', written, coalesce(min(start), 1), min(length(item)))
        FROM tidings._select_list(written) WHERE place = mismatch;
    WHEN data_exception OR undefined_column OR undefined_object THEN
        PERFORM tidings._refuse('rule', rule.name, SQLERRM, format('The source must fit: %s.', declaration),
            'source', written, 1, length(written));
END
$$;
