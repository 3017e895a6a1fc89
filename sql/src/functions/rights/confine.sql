-- Makes a call as another role, whose code it may run. That role must be able to create in the schema.
--
-- That code could undo a SET ROLE, and could leave a SECURITY DEFINER function's caller with changed settings or a
-- deferred trigger. So the call is the query of a materialized view, made afresh. PostgreSQL refreshes one as its
-- owner, refuses changes of role, deferred triggers, held cursors and temporary tables, and restores every setting.
--
-- Errors: insufficient_privilege if the caller lacks the owner's rights, or the code tries any of those things.
CREATE OR REPLACE FUNCTION tidings._confine(owner name, schema name, call text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    confinement CONSTANT text := format('%I.%I', schema, 'call ' || gen_random_uuid());
    temporary oid[];
BEGIN
    IF owner = current_user THEN
        EXECUTE 'SELECT ' || call;
        RETURN;
    END IF;
    temporary := ARRAY(
        SELECT objid FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = pg_my_temp_schema());
    EXECUTE format('CREATE MATERIALIZED VIEW %s AS SELECT %s IS NULL AS done WITH NO DATA', confinement, call);
    EXECUTE format('ALTER MATERIALIZED VIEW %s OWNER TO %I', confinement, owner);
    EXECUTE format('REFRESH MATERIALIZED VIEW %s', confinement);
    EXECUTE format('DROP MATERIALIZED VIEW %s', confinement);
    -- A temporary type would hide a built-in one from the caller's later statements.
    IF EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = pg_my_temp_schema()
                   AND objid <> ALL (temporary)) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('a rule of %I made a temporary object in the session of another role', owner),
            HINT = format('Connect as %I to do this.', owner);
    END IF;
END
$$;
