-- Makes the functions that write a rule's events, and a row trigger for each of its operations.
--
-- WHEN runs as the writer and with its settings, so it takes the condition only if neither can matter. A row that fails
-- it there costs no call and no place in the queue of triggers.
CREATE OR REPLACE FUNCTION tidings._attach(
    rule tidings.rules, relation regclass, operations text[], parts regprocedure,
    changed regprocedure, condition regprocedure, sources regprocedure[], versions int[]
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    function CONSTANT text := tidings._object_name(rule, NULL);
    inline_condition CONSTANT text := (tidings._traits(condition)).expression;
    inner_condition CONSTANT regprocedure := CASE WHEN inline_condition IS NULL THEN condition END;
    queries CONSTANT regprocedure[] := array_remove(sources || inner_condition, NULL);
    settings CONSTANT text := tidings._settings(rule, queries);
    inline_changed CONSTANT text := nullif(tidings._expression_of(changed), 'true');
    class pg_class;
    capture text;
    capturing text;
    operation text;
    test text;
BEGIN
    PERFORM tidings._create_writer(function, '() RETURNS trigger', settings,
        tidings._statements(operations, inner_condition, sources, versions, 'RETURN NULL;'));
    EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', function);
    -- Whoever adds a partition copies the trigger to it.
    SELECT * INTO class FROM pg_class WHERE oid = relation;
    EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', function, class.relowner::regrole);

    -- AFTER triggers are queued, so a row that another trigger writes again can be captured out of order. WHEN is
    -- evaluated at once, and a watch captures from there. Every writer must be able to execute that function; what
    -- keeps others from calling it is that they cannot look it up in its schema. Members of pg_read_all_data can, so
    -- for them it does nothing and leaves the row to the queued trigger.
    IF rule._watch AND (SELECT bool_and((tidings._traits(q)).row_local) FROM unnest(queries) AS q) THEN
        capture := tidings._object_name(rule, 'capture');
        PERFORM tidings._create_writer(capture,
            format('(old %1$s, new %1$s, tg_op text) RETURNS boolean', relation), settings,
            E'    IF pg_catalog.pg_has_role(session_user, ''pg_read_all_data'', ''MEMBER'')\n'
            '        AND NOT pg_catalog.pg_has_role(session_user, ''pg_write_all_data'', ''MEMBER'')\n'
            '        AND NOT pg_catalog.pg_has_role(session_user, current_user, ''MEMBER'') THEN\n'
            '        RETURN true;\n'
            '    END IF;\n' || tidings._statements(operations, inner_condition, sources, versions, 'RETURN false;'));
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', capture);
    END IF;

    FOREACH operation IN ARRAY operations LOOP
        test := concat_ws(' AND ', CASE operation WHEN 'UPDATE' THEN '(' || inline_changed || ')' END,
            '(' || inline_condition || ')');
        IF capture IS NOT NULL THEN
            capturing := capture || '($1, $2, $4)';
            -- For a row that moves between partitions, PostgreSQL fires DELETE and INSERT, and then also evaluates the
            -- WHEN of the parent's UPDATE trigger, which it never fires. Those rows are in no table, or in two.
            IF operation = 'UPDATE' AND class.relkind = 'p' THEN
                capturing := format('CASE WHEN OLD.tableoid = nullif(NEW.tableoid, 0) THEN %s ELSE true END',
                    capturing);
            END IF;
            test := CASE test WHEN '' THEN capturing ELSE format('CASE WHEN %s THEN %s END', test, capturing) END;
        END IF;
        -- Triggers fire in the order of their names: by priority, made positive, and then by the rule's name.
        EXECUTE format('CREATE TRIGGER %I AFTER %s ON %s FOR EACH ROW WHEN (%s) EXECUTE FUNCTION %s()',
            tidings._shorten(format('tidings_%s_%s', lpad(to_hex(rule.priority + 2147483648), 8, '0'), rule.name),
                format(' %s%s', rule._id, lower(left(operation, 1)))),
            operation, relation,
            concat_ws(' AND ', format('%L::regprocedure IS NOT NULL', parts), tidings._bind(test,
                -- The star tells the row from a column named old or new, and the cast keeps ROW(...) from spreading it.
                CASE operation WHEN 'INSERT' THEN 'NULL::' ELSE 'OLD.*::' END || relation,
                CASE operation WHEN 'DELETE' THEN 'NULL::' ELSE 'NEW.*::' END || relation,
                CASE operation WHEN 'DELETE' THEN 'OLD.*::' ELSE 'NEW.*::' END || relation,
                quote_literal(operation) || '::text')),
            function);
    END LOOP;
END
$$;
