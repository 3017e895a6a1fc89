-- Undoes tidings.watch, also after the table was renamed or dropped.
--
-- It has no search_path of its own, since the table's name is the caller's.
-- Locks: the table, in ACCESS EXCLUSIVE mode.
-- Errors: TD002 if the table is not watched, unless if_exists.
CREATE OR REPLACE FUNCTION tidings.unwatch(relation text, if_exists boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    detail text;
    hint text;
BEGIN
    PERFORM tidings._lock_store();
    PERFORM tidings.drop_rule(r.name) FROM tidings.rules AS r
    WHERE r.name IN (SELECT tidings._watches(pg_catalog.to_regclass(unwatch.relation)))
        OR (r._watch AND r.relation = unwatch.relation AND tidings._compiled_relation(r) IS NULL);
    IF NOT FOUND AND if_exists IS NOT TRUE THEN
        PERFORM tidings._refuse('rule', relation, 'no such table is watched', coalesce(
            tidings._suggest(relation, ARRAY(SELECT r.relation FROM tidings.rules AS r WHERE r._watch)),
            'tidings.rules lists the rules, and tidings.drop_rule removes any of them.'));
    END IF;
EXCEPTION WHEN SQLSTATE 'TD000' OR insufficient_privilege THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    hint := tidings._restate(SQLSTATE, SQLERRM, detail, hint);
END
$$;
