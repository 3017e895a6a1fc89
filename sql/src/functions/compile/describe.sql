-- The columns of a query, learnt from a view that is rolled back. The query is not run.
CREATE OR REPLACE FUNCTION tidings._describe(query text, path name[])
RETURNS TABLE (place int, name text, type oid, modifier int)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    scratch CONSTANT text := format('%I.tidings_scratch', (tidings._acting_author()).schema);
BEGIN
    PERFORM tidings._execute(format('CREATE VIEW %s AS %s', scratch, query), path);
    RETURN QUERY SELECT * FROM tidings._columns(scratch::regclass);
    RAISE SQLSTATE 'TD000';
EXCEPTION WHEN SQLSTATE 'TD000' THEN
    RETURN;
END
$$;
