-- Fires these rules now for the changes that they would have seen at the commit. PostgreSQL forgets what is queued for
-- a trigger that is dropped.
CREATE OR REPLACE FUNCTION tidings._fire_deferred(rule_ids int[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    constraints text;
BEGIN
    SELECT string_agg(DISTINCT format('%s.%I', k.connamespace::regnamespace, k.conname), ', ') INTO constraints
    FROM tidings.rules AS r, tidings._compiled(r._author, r._id) AS c
        JOIN pg_trigger AS t ON t.tgfoid = c.function
        JOIN pg_constraint AS k ON k.oid = t.tgconstraint
    WHERE r._id = ANY (rule_ids);
    IF constraints IS NOT NULL THEN
        EXECUTE format('SET CONSTRAINTS %s IMMEDIATE', constraints);
    END IF;
END
$$;
