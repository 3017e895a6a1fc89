-- Refuses a relation on which the caller cannot have a rule.
CREATE OR REPLACE FUNCTION tidings._check_table(rule_name text, relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    class pg_class;
BEGIN
    SELECT * INTO class FROM pg_class WHERE oid = relation;
    IF class.relkind NOT IN ('r', 'p') OR class.relpersistence = 't' THEN
        PERFORM tidings._refuse('rule', rule_name, format('%s is not a permanent table', relation),
            'Put the rule on an ordinary or partitioned table. Its source may join views.');
    ELSIF class.relnamespace IN ('tidings'::regnamespace, 'pg_catalog'::regnamespace) THEN
        PERFORM tidings._refuse('rule', rule_name, format('%s is a table of the system', relation),
            'Put the rule on a table of the application.');
    ELSIF NOT pg_has_role(class.relowner, 'USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('rule %s: role %I does not own table %s', to_json(rule_name), current_user, relation),
            HINT = format('Write the rule as %s.', class.relowner::regrole);
    END IF;
END
$$;
