-- What a stored parse tree does to tables and views, which is what PostgreSQL checks rights for. The column's number is
-- 0 for the whole row, and NULL if no column is named.
CREATE OR REPLACE FUNCTION tidings._accesses(tree text) RETURNS TABLE (relation regclass, privilege text, number int2)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    -- A set of columns holds each number plus 7, which makes room for the system's columns.
    SELECT DISTINCT m[1]::oid, p.privilege, c.member::int2 - 7::int2
    FROM regexp_matches(tree, ' :relid ([0-9]+) [^{}]*:requiredPerms ([0-9]+) :checkAsUser [0-9]+'
            ' :selectedCols [(]b ?([0-9 ]*)[)] :insertedCols [(]b ?([0-9 ]*)[)] :updatedCols [(]b ?([0-9 ]*)[)]',
            'g') AS m
        JOIN LATERAL (VALUES (1, 'INSERT', m[4]), (2, 'SELECT', m[3]), (4, 'UPDATE', m[5]), (8, 'DELETE', ''))
            AS p (bit, privilege, columns) ON m[2]::bigint & p.bit <> 0
        LEFT JOIN string_to_table(p.columns, ' ') AS c (member) ON true
$$;
