-- Takes back what ALTER DEFAULT PRIVILEGES granted on a schema that has just been made, and on everything in it.
-- A blanket grant meant for an application's tables must not open the outbox or the compiled rules.
CREATE OR REPLACE FUNCTION tidings._revoke_defaults(schema name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee text;
    objects text;
BEGIN
    FOR grantee IN
        SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
        FROM pg_default_acl AS d, aclexplode(d.defaclacl) AS a
        WHERE d.defaclrole = tidings._installer() AND a.grantee <> d.defaclrole
    LOOP
        FOREACH objects IN ARRAY '{"",ALL TABLES IN,ALL SEQUENCES IN,ALL ROUTINES IN}'::text[] LOOP
            EXECUTE format('REVOKE ALL ON %s SCHEMA %I FROM %s', objects, schema, grantee);
        END LOOP;
    END LOOP;
END
$$;
