-- Whether a rule is away for a migration. Only a record made with its owner's rights counts.
CREATE OR REPLACE FUNCTION tidings._is_suspended(rule tidings.rules) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM tidings._suspended_rules WHERE rule_id = $1._id AND owner = tidings._owner($1._author, $1.owner))
$$;
