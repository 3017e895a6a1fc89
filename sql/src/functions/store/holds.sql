-- Whether every value of the attribute `narrow` is a value of `wide` too, and reads the same. Both are as a definition
-- has them. A domain counts as its base type. Brokers decide by the same rules.
CREATE OR REPLACE FUNCTION tidings._holds(wide jsonb, narrow jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH sides AS (
        SELECT side, written, written LIKE '%[]' OR attribute ->> 'type' LIKE '%[]' AS is_array,
            regexp_replace(written, '[(].*[)]|[[][]]', '', 'g') AS name,
            string_to_array(substring(written FROM '[(](.*)[)]'), ',')::int[] AS size
        FROM (VALUES ('wide', wide), ('narrow', narrow)) AS v (side, attribute),
            coalesce(attribute ->> 'base', attribute ->> 'type') AS written
    )
    SELECT wide ->> 'type' = narrow ->> 'type' OR coalesce(w.is_array = n.is_array AND CASE
        WHEN w.name IN ('composite', 'other') THEN false
        WHEN w.written = n.written THEN true
        WHEN w.name = 'numeric' AND n.name = 'numeric' THEN
            w.size IS NULL OR w.size[2] >= n.size[2] AND w.size[1] - w.size[2] >= n.size[1] - n.size[2]
        WHEN w.name = 'numeric' THEN n.name IN ('smallint', 'integer', 'bigint') AND (w.size IS NULL
            OR w.size[2] >= 0
                AND w.size[1] - w.size[2] >= CASE n.name WHEN 'smallint' THEN 5 WHEN 'integer' THEN 10 ELSE 19 END)
        WHEN w.name IN ('text', 'character varying') THEN
            n.name IN ('text', 'character varying', 'character', 'bpchar', 'enum')
                AND (w.size IS NULL OR w.size[1] >= n.size[1])
        WHEN w.name IN ('character', 'bpchar') THEN n.name = 'character' AND (w.size IS NULL OR w.size[1] >= n.size[1])
        WHEN w.name ~ '^(time|interval)' THEN w.name = n.name AND coalesce(w.size[1], 6) >= coalesce(n.size[1], 6)
        WHEN w.name = 'double precision' THEN n.name IN ('smallint', 'integer', 'real')
        WHEN w.name = 'bigint' THEN n.name IN ('smallint', 'integer')
        WHEN w.name IN ('integer', 'real') THEN n.name = 'smallint'
    END, false)
    FROM sides AS w, sides AS n
    WHERE w.side = 'wide' AND n.side = 'narrow'
$$;
