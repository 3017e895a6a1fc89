-- The columns that a function made by _narrow holds, under today's names: ($2).id is NEW's id.
--
-- It is declared IMMUTABLE so that _create_guard's function calls it only when it is planned. It reads no table, since
-- a writer's snapshot can be older than a rename.
CREATE OR REPLACE FUNCTION tidings._field_list(holder oid) RETURNS text[]
LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $function$
    SELECT ARRAY(
        SELECT format('($%s).%s', m[1], m[2])
        FROM regexp_matches(pg_get_function_sqlbody(holder),
            $re$"(?:[^"]|"")*"|(?:SELECT|,)\s+tidings_([123])\.("(?:[^"]|"")*"|[a-z0-9_]+)$re$, 'g') AS m
        WHERE m[1] IS NOT NULL)
$function$;
