-- Ends `old_incarnation` at the acknowledged position and starts a new one there. It stays the parent even if nothing
-- of its own was acknowledged: some broker has it, and subscribers that come from there must find where it leads.
CREATE OR REPLACE FUNCTION tidings._fork(old_incarnation bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    acknowledged CONSTANT bigint := (SELECT s.acknowledged FROM tidings._source AS s);
BEGIN
    UPDATE tidings._identity
    SET parent = incarnation,
        incarnation = DEFAULT,
        begins_after = acknowledged
    WHERE incarnation = old_incarnation;
END
$$;
COMMENT ON FUNCTION tidings._fork IS 'Called by the adapter';
