-- Attaches the triggers of the tables that record suspensions, unless an earlier install has.
CREATE OR REPLACE FUNCTION tidings._guard_suspensions() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'tidings._suspensions'::regclass) THEN
        RETURN;
    END IF;
    CREATE CONSTRAINT TRIGGER resumed_before_commit AFTER INSERT OR UPDATE ON tidings._suspensions
        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION tidings._refuse_commit();
    ALTER TABLE tidings._suspensions ENABLE ALWAYS TRIGGER resumed_before_commit;
    CREATE TRIGGER check_suspension BEFORE INSERT OR DELETE ON tidings._suspensions
        FOR EACH ROW EXECUTE FUNCTION tidings._check_suspension();
    CREATE TRIGGER check_suspension BEFORE INSERT OR UPDATE OR DELETE ON tidings._suspended_rules
        FOR EACH ROW EXECUTE FUNCTION tidings._check_suspension();
END
$$;
