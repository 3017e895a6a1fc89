-- Fires now what these trigger functions have pending for the commit. PostgreSQL forgets what is queued for a trigger
-- that is dropped, though not for one that is renamed. The caller must drop the triggers, which are left immediate.
CREATE OR REPLACE FUNCTION tidings._fire_deferred(functions regprocedure[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owned record;
BEGIN
    -- The caller's own go first, so that what the others cause them to send is not deferred again.
    FOR owned IN
        SELECT pg_get_userbyid(p.proowner) AS owner, min(n.nspname::text) AS schema, array_agg(p.oid) AS functions,
            string_agg(DISTINCT format('%s.%I', k.connamespace::regnamespace, k.conname), ', ') AS constraints
        FROM pg_trigger AS t JOIN pg_constraint AS k ON k.oid = t.tgconstraint
            JOIN pg_proc AS p ON p.oid = t.tgfoid JOIN pg_namespace AS n ON n.oid = p.pronamespace
        WHERE t.tgfoid = ANY (functions::oid[])
        GROUP BY p.proowner ORDER BY pg_get_userbyid(p.proowner) <> current_user, p.proowner
    LOOP
        IF owned.owner = current_user THEN
            EXECUTE format('SET CONSTRAINTS %s IMMEDIATE', owned.constraints);
        ELSE
            PERFORM tidings._confine(owned.owner, owned.schema, format('tidings._fire_deferred(%L)', owned.functions));
        END IF;
    END LOOP;
END
$$;
