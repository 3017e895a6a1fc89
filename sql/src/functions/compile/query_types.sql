-- The types of the columns of the query in a function made by _analyse or _create_query, before any cast.
-- The parse tree prints a WITH query's types after those of the ones inside it, so the last list is the one.
CREATE OR REPLACE FUNCTION tidings._query_types(function oid) RETURNS oid[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(string_to_array(
        substring(split_part(prosqlbody::text, ' :ctecoltypes ', -1) FROM '^[(]o ([0-9 ]+)[)]'), ' ')::oid[], '{}')
    FROM pg_proc WHERE oid = function
$$;
