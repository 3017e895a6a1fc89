-- Takes away the rules that are on a relation or read it, so that a migration can drop and retype its columns. The
-- transaction cannot commit until tidings.resume has put them back.
--
-- Locks: the tables of those rules, in ACCESS EXCLUSIVE mode. So no other session writes while a rule is away.
-- Errors: insufficient_privilege if one of the rules is another role's.
CREATE OR REPLACE FUNCTION tidings.suspend(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    family CONSTANT oid[] := ARRAY(
        WITH RECURSIVE members (oid) AS (
            SELECT relation::oid UNION SELECT inhrelid FROM pg_inherits JOIN members ON inhparent = members.oid)
        TABLE members);
    rule tidings.rules;
    detail text;
    hint text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = relation) THEN
        RAISE undefined_table USING MESSAGE = 'tidings.suspend needs a table or a view';
    END IF;
    PERFORM tidings._lock_store();
    SET CONSTRAINTS tidings.resumed_before_commit DEFERRED;
    INSERT INTO tidings._suspensions (owner, relation, name, family)
    VALUES (current_user, relation, relation::text, family);
    FOR rule IN SELECT * FROM tidings.rules AS r WHERE NOT tidings._is_suspended(r) ORDER BY _id LOOP
        IF tidings._relations_used(rule) && family THEN
            PERFORM tidings._as_owner(rule, 'tidings._suspend_rule');
        END IF;
    END LOOP;
EXCEPTION WHEN SQLSTATE 'TD000' OR insufficient_privilege THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    hint := tidings._restate(SQLSTATE, SQLERRM, detail, hint);
END
$$;
