-- Fires now what these trigger functions have pending for the commit. PostgreSQL forgets what is queued for a trigger
-- that is dropped, though not for one that is renamed. The caller must drop the triggers, which are left immediate.
CREATE OR REPLACE FUNCTION tidings._fire_deferred(functions regprocedure[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    constraints text;
BEGIN
    SELECT string_agg(DISTINCT format('%s.%I', k.connamespace::regnamespace, k.conname), ', ') INTO constraints
    FROM pg_trigger AS t JOIN pg_constraint AS k ON k.oid = t.tgconstraint
    WHERE t.tgfoid = ANY (functions::oid[]);
    IF constraints IS NOT NULL THEN
        EXECUTE format('SET CONSTRAINTS %s IMMEDIATE', constraints);
    END IF;
END
$$;
