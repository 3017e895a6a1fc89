-- Defines, or redefines, a rule with one notification, and infers its type from the source.
-- A NULL for enabled leaves an existing rule as it is, so that a deployment does not switch on what was switched off.
--
-- It has no search_path of its own, since the names in its arguments are the caller's.
-- Locks: as _compile; none on the table if the arguments are those of the last call.
CREATE OR REPLACE FUNCTION tidings.notify_when(
    type text, relation text, event text, source text, condition text DEFAULT NULL, key text[] DEFAULT NULL,
    name text DEFAULT NULL, enabled boolean DEFAULT NULL, priority int DEFAULT 0
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    wanted tidings.rules;
    detail text;
    hint text;
BEGIN
    wanted.name := coalesce(name, type);
    wanted.relation := relation;
    wanted.event := event;
    wanted.condition := condition;
    wanted.enabled := enabled;
    wanted.priority := priority;
    wanted._watch := false;
    PERFORM tidings._define_rule(wanted, type, source, key, pg_catalog.current_schemas(false));
EXCEPTION WHEN SQLSTATE 'TD000' OR insufficient_privilege THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    hint := tidings._restate(SQLSTATE, SQLERRM, detail, hint);
END
$$;
