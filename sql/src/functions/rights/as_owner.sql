-- Makes a call as a rule's owner, since analysing a rule's text can run its author's code.
--
-- Errors: insufficient_privilege if the caller lacks the owner's rights.
CREATE OR REPLACE FUNCTION tidings._as_owner(rule tidings.rules, call text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner CONSTANT name := tidings._check_owner('rule', rule.name, tidings._owner(rule._author, rule.owner));
BEGIN
    PERFORM tidings._confine(owner, (SELECT schema FROM tidings._authors WHERE id = rule._author), call);
END
$$;
