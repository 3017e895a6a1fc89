-- The columns that a compiled query reads: of the changed row, of the tables that it joins, and of those behind any
-- view or BEGIN ATOMIC function that it uses. A whole row counts as all of its columns.
-- The planner overrates this query, and without ROWS also those that call it, so JIT would compile them.
CREATE OR REPLACE FUNCTION tidings._columns_read(function oid, own regclass)
RETURNS TABLE (relation regclass, column_name text)
LANGUAGE sql STABLE ROWS 10 SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH RECURSIVE trees (tree) AS (
        SELECT prosqlbody::text FROM pg_proc WHERE oid = function
        UNION
        SELECT behind.tree
        FROM trees, LATERAL (
            SELECT r.ev_action::text FROM tidings._accesses(trees.tree) AS a
                JOIN pg_rewrite AS r ON r.ev_class = a.relation AND r.ev_type = '1'
            UNION
            SELECT p.prosqlbody::text FROM regexp_matches(trees.tree, ' :(?:op)?funcid ([0-9]+)', 'g') AS m
                JOIN pg_proc AS p ON p.oid = m[1]::oid
        ) AS behind (tree)
    )
    SELECT a.relation, c.attname::text
    FROM trees, tidings._accesses(trees.tree) AS a
        JOIN pg_class AS t ON t.oid = a.relation AND t.relkind <> 'v'
        JOIN pg_attribute AS c ON c.attrelid = t.oid AND a.number IN (0, c.attnum)
    WHERE a.privilege = 'SELECT' AND c.attnum > 0 AND NOT c.attisdropped
    UNION
    SELECT own, c.name
    FROM tidings._row_fields(tidings._query_of(function)) AS f
        JOIN tidings._columns(own) AS c ON c.name = coalesce(f.field, c.name)
$$;
