-- The function that _narrow made to hold the columns of a compiled function. NULL for any other function.
CREATE OR REPLACE FUNCTION tidings._fields_of(function oid) RETURNS regprocedure
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT holder.oid
    FROM pg_proc AS p JOIN pg_type AS t ON t.oid = p.proargtypes[4]
        JOIN pg_proc AS holder ON holder.proname = t.typname AND holder.pronamespace = t.typnamespace
    WHERE p.oid = function
$$;
