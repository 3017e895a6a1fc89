-- Compiles a rule's condition, from its current text if _compile kept that.
CREATE OR REPLACE FUNCTION tidings._compile_condition(rule tidings.rules, relation regclass, kept jsonb)
RETURNS regprocedure
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    note CONSTANT text := 'Condition: ' || rule.condition;
    resolved record;
    function regprocedure;
BEGIN
    resolved := tidings._resolve(rule, relation, 'condition', coalesce(kept ->> note, rule.condition), rule._path);
    IF cardinality(resolved.types) <> 1 OR (tidings._base_type(resolved.types[1])).category <> 'B' THEN
        PERFORM tidings._refuse('rule', rule.name,
            format('the condition gives (%s), not one boolean', array_to_string(resolved.types::regtype[], ', ')),
            'Compare it with something, as in NEW.total > 1000.',
            'condition', rule.condition, 1, length(rule.condition));
    END IF;
    function := tidings._create_query(rule, relation, 'condition', 'boolean', 1, resolved.query, rule._path, note);
    IF kept ->> note IS NULL THEN
        PERFORM tidings._check_runs(rule, relation, function, rule._path);
    END IF;
    RETURN function;
EXCEPTION WHEN data_exception OR undefined_column THEN
    PERFORM tidings._refuse('rule', rule.name, SQLERRM, 'The condition would fail on every row.',
        'condition', rule.condition, 1, length(rule.condition));
END
$$;
