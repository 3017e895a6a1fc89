-- Ends the latest tidings.suspend of a relation, and compiles the rules that no other suspension holds.
--
-- The relation goes by its present name, or by the one that it had. If another table has taken that name, the rules
-- pass to it. The function has no search_path of its own, since the name is the caller's.
-- Errors: TD002 if the relation is not suspended, or a rule no longer fits.
CREATE OR REPLACE FUNCTION tidings.resume(relation text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    detail text;
    hint text;
BEGIN
    PERFORM tidings._end_suspension(relation, pg_catalog.current_schemas(false));
EXCEPTION WHEN SQLSTATE 'TD000' OR insufficient_privilege THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    hint := tidings._restate(SQLSTATE, SQLERRM, detail, hint);
END
$$;

CREATE OR REPLACE FUNCTION tidings.resume(relation regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT tidings.resume(relation::text)
$$;
