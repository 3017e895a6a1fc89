-- Under a stricter isolation level, the script would not see the work of the one that it waited for.
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL client_min_messages = warning;
SET LOCAL standard_conforming_strings = on;
-- Checking a body would lock the tables that it names.
SET LOCAL check_function_bodies = off;

DO $$
DECLARE
    installer name;
BEGIN
    -- The key spells "tidings" in ASCII.
    PERFORM pg_advisory_xact_lock(x'746964696e6773'::bigint);

    SELECT pg_get_userbyid(nspowner) INTO installer FROM pg_namespace WHERE nspname = 'tidings';
    IF NOT FOUND THEN
        RETURN;
    ELSIF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'tidings' AND tablename = '_migrations')
        AND EXISTS (SELECT FROM pg_depend
                    WHERE refclassid = 'pg_namespace'::regclass AND refobjid = to_regnamespace('tidings')) THEN
        RAISE 'this database has a schema "tidings" that Tidings did not make'
            USING ERRCODE = 'TD001', HINT = 'Rename that schema.';
    ELSIF NOT pg_has_role(installer, 'MEMBER') THEN
        RAISE 'Tidings belongs to role % in this database', installer
            USING ERRCODE = 'insufficient_privilege', HINT = format('Connect as %I.', installer);
    END IF;
    -- Whoever upgrades, every object has one owner, and no definer function gains a superuser's rights.
    PERFORM set_config('role', installer, true);
END
$$;
