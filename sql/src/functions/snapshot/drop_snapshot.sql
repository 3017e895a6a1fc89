-- Drops these of the _snapshot_parts of one type, or of all of an author's if the type is NULL.
CREATE OR REPLACE FUNCTION tidings._drop_snapshot(
    author int, type_id int, parts text[] DEFAULT '{snapshot,suspended,read}'
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropping text;
BEGIN
    FOR dropping IN
        SELECT format('DROP FUNCTION %s', p.function) FROM tidings._snapshot_parts(author, type_id) AS p
        WHERE p.part = ANY (parts)
        UNION ALL
        SELECT format('DROP TYPE %s', t.oid::regtype)
        FROM pg_type AS t JOIN tidings._authors AS a ON t.typnamespace = to_regnamespace(a.schema)
        WHERE a.id = author AND 'snapshot' = ANY (parts)
            AND t.typname >= concat('s', type_id || '_')::name
            AND t.typname < coalesce('s' || type_id || '`', 't')::name
        ORDER BY 1
    LOOP
        EXECUTE dropping;
    END LOOP;
END
$$;
