-- Keeps members of pg_write_all_data from the tables that only the installer's code changes. A table that is guarded
-- already is not locked.
CREATE OR REPLACE FUNCTION tidings._guard_tables() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation regclass;
    events text;
BEGIN
    FOR relation IN
        SELECT oid FROM pg_class
        WHERE relnamespace = 'tidings'::regnamespace AND NOT relrowsecurity AND relname IN ('_migrations',
            '_type_versions', '_advertisements', '_identity', '_original', '_ticks', '_ticks_0', '_ticks_1', '_ticks_2')
    LOOP
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', relation);
    END LOOP;
    -- Authors use these two, which row security would fail in a session that has turned it off.
    FOR relation, events IN
        SELECT * FROM (VALUES ('tidings._authors'::regclass, 'INSERT OR UPDATE OR DELETE'),
            ('tidings._store_lock', 'INSERT OR DELETE')) AS t (relation, events)
        WHERE NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = t.relation)
    LOOP
        EXECUTE format('CREATE TRIGGER guard BEFORE %s ON %s FOR EACH ROW EXECUTE FUNCTION tidings._guard_row()',
            events, relation);
    END LOOP;
END
$$;
