-- Compiles a changed rule, or removes a deleted one with its notifications.
CREATE OR REPLACE FUNCTION tidings._apply_rule() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    detail text;
    hint text;
    previous_table CONSTANT regclass := tidings._compiled_relation(OLD);
BEGIN
    IF TG_OP = 'DELETE' THEN
        PERFORM tidings._drop_compiled(OLD._author, OLD._id);
        DELETE FROM tidings.rule_notifications WHERE rule = OLD.name;
        PERFORM tidings._forget_rules();
    ELSIF NOT NEW.enabled AND to_jsonb(NEW) - 'enabled' - 'owner' = to_jsonb(OLD) - 'enabled' - 'owner' THEN
        IF tidings._is_spent(NEW._id) THEN
            RETURN NULL;
        END IF;
        -- Switching a rule off must work even when it no longer compiles.
        PERFORM tidings._drop_compiled(OLD._author, OLD._id, triggers_only => true);
    ELSE
        IF OLD.name <> NEW.name THEN
            UPDATE tidings.rule_notifications SET rule = NEW.name WHERE rule = OLD.name;
        END IF;
        PERFORM tidings._compile(NEW.name);
        IF (NEW.enabled AND NOT OLD.enabled) OR NEW.action IS DISTINCT FROM OLD.action THEN
            UPDATE tidings._rule_counts SET calls = 0, spent = false WHERE rule_id = NEW._id;
        END IF;
    END IF;
    IF to_jsonb(NEW) IS DISTINCT FROM to_jsonb(OLD) THEN
        PERFORM tidings._settle_watch(previous_table);
    END IF;
    RETURN NULL;
EXCEPTION WHEN SQLSTATE 'TD000' OR insufficient_privilege THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    hint := tidings._restate(SQLSTATE, SQLERRM, detail, hint);
END
$$;
