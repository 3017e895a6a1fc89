-- Deletes the counts and errors of rules that are gone. These belong to nobody, so any author may call it.
CREATE OR REPLACE FUNCTION tidings._forget_rules() RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM tidings._rule_counts WHERE rule_id NOT IN (SELECT _id FROM tidings.rules);
    DELETE FROM tidings._rule_errors WHERE rule_id NOT IN (SELECT _id FROM tidings.rules);
$$;
