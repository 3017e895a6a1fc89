DO $$
DECLARE
    rule_schema name;
BEGIN
    IF EXISTS (SELECT FROM pg_tables WHERE schemaname = 'tidings' AND tablename = '_authors') THEN
        -- Triggers go with their functions. They go first because a writer locks its table before the outbox.
        FOR rule_schema IN SELECT schema FROM tidings._authors LOOP
            EXECUTE format('DROP SCHEMA IF EXISTS %I CASCADE', rule_schema);
        END LOOP;
    END IF;
    DROP SCHEMA IF EXISTS tidings CASCADE;
END
$$;
