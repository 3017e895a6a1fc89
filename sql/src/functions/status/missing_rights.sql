-- The rights that a rule needs when it fires and that its owner lacks, each as GRANT would name it.
-- The planner overrates this query, which JIT would compile again for each rule.
CREATE OR REPLACE FUNCTION tidings._missing_rights(rule tidings.rules, owner regrole) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH trees AS (
        SELECT p.prosqlbody::text AS tree
        FROM tidings._compiled($1._author, $1._id) AS c JOIN pg_proc AS p ON p.oid = c.function
    ), accesses AS (
        SELECT a.* FROM trees, tidings._accesses(tree) AS a
        UNION
        SELECT c.attrelid, 'INSERT', c.attnum FROM pg_attribute AS c
        WHERE c.attrelid = ANY ('{tidings._outbox_0,tidings._outbox_1,tidings._outbox_2}'::regclass[])
            AND c.attname IN ('version', 'effect', 'data')
    )
    SELECT format('%s%s ON %s', a.privilege, ' (' || string_agg(DISTINCT quote_ident(c.attname), ', ') || ')',
        a.relation)
    FROM accesses AS a LEFT JOIN pg_attribute AS c ON c.attrelid = a.relation AND NOT c.attisdropped
        AND (c.attnum = a.number OR (a.number = 0 AND c.attnum > 0))
    WHERE NOT CASE
        WHEN a.privilege = 'DELETE' THEN has_table_privilege($2, a.relation, a.privilege)
        WHEN a.number IS NULL THEN has_any_column_privilege($2, a.relation, a.privilege)
        ELSE has_column_privilege($2, a.relation, c.attnum, a.privilege)
    END
    GROUP BY a.relation, a.privilege
    UNION
    SELECT format('EXECUTE ON FUNCTION %s', m[1]::oid::regprocedure)
    FROM trees, regexp_matches(tree, ' :(?:funcid|opfuncid|aggfnoid|winfnoid) ([0-9]+)', 'g') AS m
    WHERE NOT has_function_privilege($2, m[1]::oid, 'EXECUTE')
    UNION
    SELECT format('USAGE ON SCHEMA %I', name)
    FROM tidings._authors AS a, unnest(ARRAY['tidings', a.schema]) AS name
    WHERE a.id = $1._author AND NOT has_schema_privilege($2, to_regnamespace(name), 'USAGE')
    UNION
    SELECT format('%s ON SEQUENCE %s', privilege, sequence)
    FROM (VALUES ('tidings._serial', 'USAGE'), ('tidings._slot', 'SELECT')) AS s (sequence, privilege)
    WHERE NOT has_sequence_privilege($2, sequence, privilege)
$$;
