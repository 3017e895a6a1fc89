-- Calls a function on a rule as the rule's owner, since analysing a rule's text can run its author's code.
--
-- Errors: insufficient_privilege if the caller lacks the owner's rights.
CREATE OR REPLACE FUNCTION tidings._as_owner(rule tidings.rules, function regproc) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    previous_role CONSTANT text := current_setting('role');
    owner CONSTANT name := tidings._check_owner('rule', rule.name, rule.owner);
BEGIN
    IF owner <> current_user THEN
        PERFORM set_config('role', owner, true);
    END IF;
    EXECUTE format('SELECT %s($1)', function) USING rule;
    IF current_setting('role') <> previous_role THEN
        PERFORM set_config('role', previous_role, true);
    END IF;
END
$$;
