-- Every version that an outbox row may name, and whether it is the one that its type offers now.
CREATE OR REPLACE FUNCTION tidings._read_versions()
RETURNS TABLE (id int, type text, definition text, advertised boolean, publishes text)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT v.id, coalesce(tidings._sendable(v.type), ''),
           coalesce(tidings._sendable(v.definition::text), '"a name that cannot be converted to UTF-8"'),
           a.version IS NOT NULL, tidings._sendable(a.publishes)
    FROM tidings._type_versions AS v LEFT JOIN tidings._advertisements AS a ON a.version = v.id
    ORDER BY v.id;
END
$$;
COMMENT ON FUNCTION tidings._read_versions IS 'Called by the adapter';
