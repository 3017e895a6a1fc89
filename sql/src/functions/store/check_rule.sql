-- Checks a row of rules before it changes, and fills in the columns that the store maintains.
-- It runs with the caller's rights and search_path, which it records.
CREATE OR REPLACE FUNCTION tidings._check_rule() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    detail text;
    hint text;
BEGIN
    SELECT * INTO NEW._author, NEW.owner
    FROM tidings._settle_owner('rule', coalesce(OLD.name, NEW.name), OLD.owner, NEW.owner, OLD._author);
    IF TG_OP = 'DELETE' THEN
        RETURN OLD;
    END IF;
    PERFORM tidings._check_name('rule', NEW.name);
    IF NEW.relation IS NULL OR NEW.event IS NULL THEN
        PERFORM tidings._refuse('rule', NEW.name, 'it needs a relation and an event',
            'Name a table, and an event such as AFTER INSERT.');
    END IF;
    IF (NEW.action_timing IN ('before', 'after')) IS NOT TRUE THEN
        PERFORM tidings._refuse('rule', NEW.name, pg_catalog.format('action_timing cannot be %L', NEW.action_timing),
            'Write before or after: the action runs before or after the notifications.');
    ELSIF (NEW.on_error IN ('abort', 'skip')) IS NOT TRUE THEN
        PERFORM tidings._refuse('rule', NEW.name, pg_catalog.format('on_error cannot be %L', NEW.on_error),
            'Write abort to fail the write, or skip to record the error in tidings.rule_errors.');
    END IF;
    NEW._id := coalesce(OLD._id, NEW._id);
    NEW._path := CASE
        WHEN (NEW.relation, NEW.condition, NEW.action) IS NOT DISTINCT FROM (OLD.relation, OLD.condition, OLD.action)
        THEN OLD._path ELSE pg_catalog.current_schemas(false) END;
    RETURN NEW;
EXCEPTION WHEN SQLSTATE 'TD000' OR insufficient_privilege THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    hint := tidings._restate(SQLSTATE, SQLERRM, detail, hint);
END
$$;
