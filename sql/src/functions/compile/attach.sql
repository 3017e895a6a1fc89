-- Makes the functions that fire a rule, and a trigger for each of its operations.
CREATE OR REPLACE FUNCTION tidings._attach(rule tidings.rules, plan tidings._plan) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC' SET DateStyle = 'ISO, MDY' AS $$
DECLARE
    function CONSTANT text := tidings._object_name(rule, NULL);
    inline_condition CONSTANT text := tidings._inline_condition(rule, plan);
    inline_changed CONSTANT text := nullif(tidings._expression_of(plan.changed), 'true');
    settings text;
    class pg_class;
    capture text;
    capturing text;
    operation text;
    test text;
BEGIN
    IF inline_condition IS NOT NULL THEN
        plan.condition := NULL;
    END IF;
    settings := tidings._settings(rule, array_remove(plan.sources || plan.condition, NULL));
    -- A constant of the row type in WHEN would restrict ALTER TABLE as a parameter does; see _narrow.
    EXECUTE format('CREATE FUNCTION %s() RETURNS %s IMMUTABLE LANGUAGE plpgsql AS ''BEGIN RETURN NULL; END'';'
        ' GRANT EXECUTE ON FUNCTION %1$s TO PUBLIC', tidings._object_name(rule, 'no_row'), plan.relation);
    PERFORM tidings._create_state(rule, plan.action);
    PERFORM tidings._create_writer(function, '() RETURNS trigger', settings, tidings._statements(rule, plan,
        -- What a BEFORE row trigger returns is written in the row's place.
        CASE WHEN plan.timing <> 'BEFORE' OR plan.operations = '{TRUNCATE}' THEN 'RETURN NULL;'
            ELSE 'IF TG_OP OPERATOR(pg_catalog.=) ''DELETE'' THEN RETURN OLD; ELSE RETURN NEW; END IF;'
        END));
    EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', function);
    -- Whoever adds a partition copies the trigger to it.
    SELECT * INTO class FROM pg_class WHERE oid = plan.relation;
    EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', function, class.relowner::regrole);

    -- AFTER triggers are queued, so a row that another trigger writes again can be captured out of order. WHEN is
    -- evaluated at once, and a watch captures from there. Every writer must be able to execute that function; what
    -- keeps others from calling it is that they cannot look it up in its schema. Members of pg_read_all_data and
    -- pg_write_all_data can, so for them it does nothing and leaves the row to the queued trigger.
    IF tidings._captures_at_once(rule, plan.relation) THEN
        capture := tidings._object_name(rule, 'capture');
        PERFORM tidings._create_writer(capture,
            format('(old %1$s, new %1$s, tg_op text) RETURNS boolean', plan.relation), settings, ARRAY[
                -- PostgreSQL fixes the oids of these roles, and an oid saves a look-up for each row.
                format('IF (pg_catalog.pg_has_role(session_user, %s::pg_catalog.oid, ''MEMBER'')',
                    'pg_read_all_data'::regrole::oid),
                format('    OR pg_catalog.pg_has_role(session_user, %s::pg_catalog.oid, ''MEMBER''))',
                    'pg_write_all_data'::regrole::oid),
                '    AND NOT pg_catalog.pg_has_role(session_user, current_user, ''MEMBER'') THEN',
                '    RETURN true;',
                'END IF;'] || tidings._statements(rule, plan, 'RETURN false;'));
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', capture);
    END IF;

    FOREACH operation IN ARRAY plan.operations LOOP
        test := concat_ws(' AND ', 'clock_timestamp() <@ ' || quote_literal(rule.active_during) || '::tstzrange',
            CASE operation WHEN 'UPDATE' THEN '(' || inline_changed || ')' END, '(' || inline_condition || ')');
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
        IF operation = 'TRUNCATE' AND plan.timing = 'AT COMMIT' THEN
            PERFORM tidings._defer_truncate(rule, plan, test, settings);
        ELSE
            PERFORM tidings._create_trigger(rule, plan, operation, test, function);
        END IF;
    END LOOP;
    PERFORM tidings._rank_triggers(plan.relation);
END
$$;
