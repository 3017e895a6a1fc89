-- The rules that have triggers on a table. _trigger_name puts the rule's id in each trigger's name.
CREATE OR REPLACE FUNCTION tidings._rules_on(relation regclass) RETURNS SETOF tidings.rules
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT r.* FROM tidings.rules AS r
    WHERE r._id::text IN (
        SELECT substring(tgname FROM '^tidings_.* ([0-9]+)[a-z]$') FROM pg_trigger
        WHERE tgrelid = $1 AND tgparentid = 0)
$$;
