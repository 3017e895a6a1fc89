-- Compiles the rule whose notifications changed.
CREATE OR REPLACE FUNCTION tidings._apply_notification() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    detail text;
    hint text;
BEGIN
    IF TG_OP <> 'DELETE' THEN
        PERFORM tidings._find_rule(NEW.rule);
    END IF;
    PERFORM tidings._compile(name) FROM tidings.rules WHERE name IN (OLD.rule, NEW.rule);
    RETURN NULL;
EXCEPTION WHEN SQLSTATE 'TD000' OR insufficient_privilege THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    hint := tidings._restate(SQLSTATE, SQLERRM, detail, hint);
END
$$;
