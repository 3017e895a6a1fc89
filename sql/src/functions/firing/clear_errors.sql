-- Empties tidings.rule_errors of one rule's errors, once their cause is mended.
CREATE OR REPLACE FUNCTION tidings.clear_errors(rule text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id int;
BEGIN
    SELECT r.id INTO id FROM tidings._own_rules AS r WHERE r.name = rule;
    IF NOT FOUND THEN
        PERFORM tidings._refuse('rule', rule, 'you have no rule of that name', 'See tidings.rule_status.');
    END IF;
    UPDATE tidings._rule_errors SET at = NULL, writer = NULL, operation = NULL, sqlstate = NULL, message = NULL
    WHERE rule_id = id AND at IS NOT NULL;
END
$$;
