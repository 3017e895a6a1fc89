-- The rule of this name.
--
-- Errors: TD002 if there is none.
CREATE OR REPLACE FUNCTION tidings._find_rule(rule_name text, OUT rule tidings.rules)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT * INTO rule FROM tidings.rules WHERE name = rule_name;
    IF NOT FOUND THEN
        PERFORM tidings._refuse('rule', rule_name, 'there is no such rule',
            coalesce(tidings._suggest(rule_name, ARRAY(SELECT name FROM tidings.rules)), 'tidings.rules lists them.'));
    END IF;
END
$$;
