-- Makes the trigger for one of a rule's operations. The test is in terms of $1 to $4, as a query is.
CREATE OR REPLACE FUNCTION tidings._create_trigger(
    rule tidings.rules, plan tidings._plan, operation text, test text, function text
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name CONSTANT text := tidings._trigger_name(rule, operation, 1);
    no_row CONSTANT text := tidings._object_name(rule, 'no_row') || '()';
    -- The star tells the row from a column named old or new, and the cast keeps ROW(...) from spreading it.
    old_row CONSTANT text := CASE WHEN operation IN ('UPDATE', 'DELETE') THEN 'OLD.*::' || plan.relation ELSE no_row END;
    new_row CONSTANT text := CASE WHEN operation IN ('UPDATE', 'INSERT') THEN 'NEW.*::' || plan.relation ELSE no_row END;
BEGIN
    EXECUTE format(
        CASE plan.timing
            WHEN 'AT COMMIT' THEN 'CREATE CONSTRAINT TRIGGER %I AFTER %3$s ON %s DEFERRABLE INITIALLY DEFERRED'
            ELSE 'CREATE TRIGGER %I %s %s ON %s'
        END || ' FOR EACH %s WHEN (%s) EXECUTE FUNCTION %s()',
        name, plan.timing, operation, plan.relation, CASE operation WHEN 'TRUNCATE' THEN 'STATEMENT' ELSE 'ROW' END,
        concat_ws(' AND ', format('%L::regprocedure IS NOT NULL', plan.parts), tidings._bind(test,
            old_row, new_row, CASE operation WHEN 'DELETE' THEN old_row ELSE new_row END,
            quote_literal(operation) || '::text')),
        function);
    IF rule.on_replica THEN
        EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', plan.relation, name);
    END IF;
END
$$;
