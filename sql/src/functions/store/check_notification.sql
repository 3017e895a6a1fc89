-- Checks a row of rule_notifications before it changes. The row belongs to the owner of its rule.
-- It runs with the caller's rights and search_path, which it records.
CREATE OR REPLACE FUNCTION tidings._check_notification() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    detail text;
    hint text;
BEGIN
    PERFORM tidings._check_owner('rule', name, tidings._owner(_author, owner))
    FROM tidings.rules WHERE name IN (OLD.rule, NEW.rule);
    IF TG_OP = 'DELETE' THEN
        RETURN OLD;
    END IF;
    IF NEW.rule IS NULL OR NEW.type IS NULL OR NEW.source IS NULL THEN
        PERFORM tidings._refuse('rule', NEW.rule, 'a notification needs a rule, a type and a source',
            'The source is a SELECT whose columns become the attributes of the type.');
    END IF;
    NEW._id := coalesce(OLD._id, NEW._id);
    NEW._path := CASE WHEN NEW.source = OLD.source THEN OLD._path ELSE pg_catalog.current_schemas(false) END;
    RETURN NEW;
EXCEPTION WHEN SQLSTATE 'TD000' OR insufficient_privilege THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    hint := tidings._restate(SQLSTATE, SQLERRM, detail, hint);
END
$$;
