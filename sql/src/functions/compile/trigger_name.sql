-- The name of one of a rule's triggers. Triggers fire in the order of their names' bytes, so it holds the priority,
-- made positive, then as much of the rule's name as is sure to sort as the whole does, then a rank that settles ties.
CREATE OR REPLACE FUNCTION tidings._trigger_name(rule tidings.rules, operation text, rank bigint) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('tidings_%s_%s%s %s %s%s', lpad(to_hex($1.priority + 2147483648), 8, '0'), stem,
        CASE WHEN substr($1.name, length(stem) + 1) COLLATE "C" >= '~' AND length(stem) < 28 THEN '~' END,
        lpad(rank::text, 4, '0'), $1._id, lower(left(operation, 1) COLLATE "C"))
    FROM substring($1.name COLLATE "C" FROM '^[!-}]{0,28}') AS stem
$$;
