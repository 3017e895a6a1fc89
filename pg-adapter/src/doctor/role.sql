-- Whether this role may drain. It reads the catalogs alone, which needs no right. The functions that an adapter calls
-- have the tag below as their comment.
SELECT format('role %I may not run an adapter; %s can allow it', current_user, n.nspowner::regrole),
    format('SELECT tidings.grant_adapter(%L);', quote_ident(current_user))
FROM pg_namespace AS n
WHERE n.nspname = 'tidings' AND NOT (
    has_schema_privilege(n.oid, 'USAGE')
    AND NOT EXISTS (
        SELECT FROM pg_class
        WHERE relnamespace = n.oid AND relname = 'status' AND NOT has_table_privilege(oid, 'SELECT'))
    AND NOT EXISTS (
        SELECT FROM pg_proc
        WHERE pronamespace = n.oid AND obj_description(oid, 'pg_proc') = 'Called by the adapter'
          AND NOT has_function_privilege(oid, 'EXECUTE')))
