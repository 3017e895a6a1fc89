-- The functions made for the snapshot of one type, or of all of an author's if the type is NULL, each with its comment.
-- They are named s<id>_<type>_<part>:
--   snapshot    the query, which follows renames. It returns the composite type _event
--   suspended   stands in for it during a migration
--   read        gives a chunk to the installer, with the rights of the type's owner
CREATE OR REPLACE FUNCTION tidings._snapshot_parts(author int, type_id int)
RETURNS TABLE (part text, function regprocedure, note text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT split_part(p.proname, '_', -1), p.oid, obj_description(p.oid, 'pg_proc')
    FROM pg_proc AS p
    WHERE p.pronamespace = (SELECT to_regnamespace(schema) FROM tidings._authors WHERE id = author)
        AND p.proname >= concat('s', type_id || '_')::name
        AND p.proname < coalesce('s' || type_id || '`', 't')::name
$$;
