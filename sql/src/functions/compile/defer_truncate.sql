-- Makes the triggers of AT COMMIT TRUNCATE. Only a row trigger can be deferred, so the TRUNCATE inserts a row into a
-- table of the rule's own. The row is deleted at once; its trigger still fires.
CREATE OR REPLACE FUNCTION tidings._defer_truncate(rule tidings.rules, plan tidings._plan, test text, settings text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relay CONSTANT text := tidings._object_name(rule, 'truncates');
    defer CONSTANT text := tidings._object_name(rule, 'defer');
    fire CONSTANT text := tidings._object_name(rule, 'truncated');
BEGIN
    plan.operations := '{TRUNCATE}';
    plan.rekeyed := NULL;
    -- A publication FOR ALL TABLES, which would forbid the delete, leaves out an unlogged table.
    EXECUTE format('CREATE UNLOGGED TABLE %s ()', relay);
    PERFORM tidings._create_writer(defer, '() RETURNS trigger', 'SET search_path = pg_catalog, pg_temp', ARRAY[
        format('INSERT INTO %s DEFAULT VALUES;', relay), format('DELETE FROM %s WHERE true;', relay), 'RETURN NULL;']);
    PERFORM tidings._create_writer(fire, '() RETURNS trigger', settings,
        tidings._statements(rule, plan, 'RETURN NULL;'));
    EXECUTE format('REVOKE ALL ON FUNCTION %s, %s FROM PUBLIC', defer, fire);

    plan.timing := 'AFTER';
    PERFORM tidings._create_trigger(rule, plan, 'TRUNCATE', test, defer);
    plan.timing := 'AT COMMIT';
    plan.relation := relay::regclass;
    PERFORM tidings._create_trigger(rule, plan, 'INSERT', NULL, fire);
END
$$;
