-- Refuses a compiled query that reads a generated column for which its trigger has no value.
CREATE OR REPLACE FUNCTION tidings._check_columns(rule tidings.rules, relation regclass, function regprocedure)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    generated record;
    event record;
BEGIN
    FOR generated IN
        SELECT a.attname AS name, a.attgenerated = 'v' AS is_virtual
        FROM pg_depend AS d JOIN pg_attribute AS a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
        WHERE d.classid = 'pg_proc'::regclass AND d.objid = function AND d.refclassid = 'pg_class'::regclass
            AND a.attrelid = relation AND a.attgenerated <> ''
    LOOP
        event := tidings._parse_event(rule);
        IF generated.is_virtual THEN
            PERFORM tidings._refuse('rule', rule.name,
                format('column %I is virtual, and a rule cannot read it', generated.name),
                'Use its expression instead, or make it STORED.');
        ELSIF event.timing = 'BEFORE' AND event.operations && '{INSERT,UPDATE}' THEN
            PERFORM tidings._refuse('rule', rule.name,
                format('column %I is generated after BEFORE rules have run', generated.name),
                'Use its expression instead, or make this an AFTER rule.');
        END IF;
    END LOOP;
END
$$;
