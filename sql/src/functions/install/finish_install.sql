-- The last step of every install: attaches the store's triggers, which migrations cannot since they run before the
-- functions exist, and sets the rights on functions.
CREATE OR REPLACE FUNCTION tidings._finish_install(first_time boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    missing record;
BEGIN
    FOR missing IN
        SELECT store.relation, t.*
        FROM (VALUES ('notification_types', 'type'), ('rules', 'rule'), ('rule_notifications', 'notification'))
                AS store (relation, noun),
            LATERAL (VALUES
                ('begin_change', 'BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE', 'STATEMENT'),
                ('check_' || store.noun, 'BEFORE INSERT OR UPDATE OR DELETE', 'ROW'),
                ('apply_' || store.noun, 'AFTER INSERT OR UPDATE OR DELETE', 'ROW'),
                ('apply_truncate', 'AFTER TRUNCATE', 'STATEMENT')
            ) AS t (name, event, level)
        WHERE NOT EXISTS (
            SELECT FROM pg_trigger WHERE tgrelid = ('tidings.' || store.relation)::regclass AND tgname = t.name
                AND tgenabled IN ('O', 'A'))
    LOOP
        EXECUTE format('CREATE OR REPLACE TRIGGER %s %s ON tidings.%s FOR EACH %s EXECUTE FUNCTION tidings._%1$s()',
            missing.name, missing.event, missing.relation, missing.level);
    END LOOP;
    PERFORM tidings._guard_suspensions(), tidings._guard_tables();

    IF first_time THEN
        PERFORM tidings._revoke_defaults('tidings'), tidings._revoke_defaults('tidings_rules');
    END IF;
    REVOKE ALL ON ALL ROUTINES IN SCHEMA tidings FROM PUBLIC;
    PERFORM tidings._grant_store(role) FROM tidings._author_roles WHERE id <> 0;
    PERFORM tidings.grant_adapter(a.grantee)
    FROM pg_proc AS p, aclexplode(p.proacl) AS a
    WHERE p.oid = 'tidings._lock_source'::regproc AND a.grantee <> p.proowner;
END
$$;
