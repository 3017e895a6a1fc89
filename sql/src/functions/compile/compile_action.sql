-- Compiles a rule's action, from its current text if _compile kept that. The function's body is the statement itself,
-- since one that writes cannot be nested in a query.
CREATE OR REPLACE FUNCTION tidings._compile_action(rule tidings.rules, relation regclass, kept jsonb)
RETURNS regprocedure
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    note CONSTANT text := 'Action: ' || rule.action;
    name CONSTANT text := tidings._object_name(rule, 'action');
    narrowed CONSTANT record := tidings._narrow(rule, relation, 'action',
        (tidings._resolve(rule, relation, 'action', coalesce(kept ->> note, rule.action), rule._path)).query);
BEGIN
    PERFORM tidings._execute(format('CREATE FUNCTION %s(%s) RETURNS SETOF void BEGIN ATOMIC %s; END',
        name, narrowed.parameters, narrowed.body), rule._path);
    EXECUTE format('COMMENT ON FUNCTION %s IS %L', name, note);
    IF kept ->> note IS NULL THEN
        PERFORM tidings._check_runs(rule, relation, name::regproc, rule._path);
    END IF;
    RETURN name::regproc;
EXCEPTION WHEN data_exception THEN
    PERFORM tidings._refuse('rule', rule.name, SQLERRM, 'The action would fail on every row.',
        'action', rule.action, 1, length(rule.action));
END
$$;
