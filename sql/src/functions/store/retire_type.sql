-- Withdraws the advertisement of a type if the type is gone.
--
-- Errors: TD003 if a rule still sends it.
CREATE OR REPLACE FUNCTION tidings._retire_type(type_name text) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF tidings._advertise(type_name) IS NULL THEN
        PERFORM tidings._refuse('type', type_name, format('rule %s still sends it', to_json(n.rule)),
            'Delete that rule, or its row in tidings.rule_notifications, first.')
        FROM tidings.rule_notifications AS n JOIN tidings.rules AS r ON r.name = n.rule
        WHERE n.type = type_name;
    END IF;
END
$$;
