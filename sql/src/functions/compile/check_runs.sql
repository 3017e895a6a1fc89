-- Plans a query that was just compiled, without running it, so that a missing privilege fails the definition and not
-- the application's next write. Refuses a temporary object too, which would take the rule with it.
CREATE OR REPLACE FUNCTION tidings._check_runs(
    rule tidings.rules, relation regclass, function regprocedure, path name[]
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    no_row CONSTANT text := format('(SELECT NULL::%s)', relation);
BEGIN
    PERFORM tidings._refuse('rule', rule.name, format('it uses %s, which is temporary', used.identity),
        'A rule outlives the session that defines it.')
    FROM pg_depend AS d, pg_identify_object(d.refclassid, d.refobjid, 0) AS used
    WHERE d.classid = 'pg_proc'::regclass AND d.objid = function AND used.schema ^@ 'pg_temp';

    IF (SELECT prorettype = 'void'::regtype FROM pg_proc WHERE oid = function) THEN
        PERFORM tidings._execute(
            'EXPLAIN ' || tidings._bind(tidings._query_of(function), no_row, no_row, no_row, 'NULL::text'), path);
        RETURN;
    END IF;
    -- OFFSET hides that the arguments are NULL, or the planner would drop the parts to be checked.
    PERFORM tidings._execute(format(
        'SELECT q.* FROM (SELECT NULL::%s AS r, NULL::text AS op, NULL::%s AS fields OFFSET 0) AS a,'
        ' %s(a.r, a.r, a.r, a.op, a.fields) AS q LIMIT 0',
        relation, tidings._fields_of(function)::regproc, function::regproc), path);
EXCEPTION WHEN insufficient_privilege THEN
    RAISE insufficient_privilege USING
        MESSAGE = format('rule %s: %s', to_json(rule.name), SQLERRM),
        HINT = format('The rule runs with the rights of its owner, %I.', rule.owner);
END
$$;
