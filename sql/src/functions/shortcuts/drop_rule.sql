-- Removes a rule, its notifications, and the inferred types that only it sent. Events already written are delivered.
--
-- Locks: the rule's table, in ACCESS EXCLUSIVE mode.
-- Errors: TD002 if there is no such rule, unless if_exists.
CREATE OR REPLACE FUNCTION tidings.drop_rule(name text, if_exists boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    sent text[];
    detail text;
    hint text;
BEGIN
    PERFORM tidings._lock_store();
    IF if_exists IS NOT TRUE THEN
        PERFORM tidings._find_rule(name);
    END IF;
    sent := ARRAY(SELECT n.type FROM tidings.rule_notifications AS n WHERE n.rule = name);
    DELETE FROM tidings.rules AS r WHERE r.name = drop_rule.name;
    PERFORM tidings._drop_unused_types(sent);
EXCEPTION WHEN SQLSTATE 'TD000' OR insufficient_privilege THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    hint := tidings._restate(SQLSTATE, SQLERRM, detail, hint);
END
$$;
