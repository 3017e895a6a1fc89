-- A rule's condition, action and sources as the store has them, each with the comment of what it compiles to.
CREATE OR REPLACE FUNCTION tidings._written_queries(rule tidings.rules)
RETURNS TABLE (part text, written text, path name[], note text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT *, initcap(part) || ': ' || written
    FROM (
        SELECT 'condition', $1.condition, $1._path WHERE EXISTS (SELECT FROM tidings._tokens($1.condition))
        UNION ALL
        SELECT 'action', $1.action, $1._path WHERE $1.action IS NOT NULL
        UNION ALL
        SELECT 'source', n.source, n._path FROM tidings.rule_notifications AS n WHERE n.rule = $1.name
    ) AS parts (part, written, path)
$$;
