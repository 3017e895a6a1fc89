-- Ends `old_incarnation` at the acknowledged position and starts a new one there. One under which nothing was
-- acknowledged is not worth naming as a parent, so its own parent stays.
CREATE OR REPLACE FUNCTION tidings._fork(old_incarnation bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    acknowledged CONSTANT bigint := (SELECT s.acknowledged FROM tidings._source AS s);
BEGIN
    UPDATE tidings._identity
    SET parent = CASE WHEN acknowledged > begins_after THEN incarnation ELSE parent END,
        incarnation = DEFAULT,
        begins_after = acknowledged
    WHERE incarnation = old_incarnation;
END
$$;
COMMENT ON FUNCTION tidings._fork IS 'Called by the adapter';
