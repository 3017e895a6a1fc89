-- The data type under any domains, with the modifier that they give it and its pg_type.typtype.
CREATE OR REPLACE FUNCTION tidings._base_type(
    INOUT type oid, OUT modifier int, OUT kind "char", OUT category "char", OUT built_in boolean
)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE layers (type, modifier) AS (
        SELECT $1, -1
        UNION ALL
        SELECT t.typbasetype, t.typtypmod FROM layers JOIN pg_type AS t ON t.oid = layers.type WHERE t.typtype = 'd'
    )
    SELECT t.oid, layers.modifier, t.typtype, t.typcategory,
        -- The row types of the catalogs, and arrays of them, differ between releases.
        t.typnamespace = 'pg_catalog'::regnamespace AND t.typtype <> 'c'
            AND NOT EXISTS (SELECT FROM pg_type WHERE oid = t.typelem AND typtype = 'c')
    FROM layers JOIN pg_type AS t ON t.oid = layers.type
    WHERE t.typtype <> 'd'
$$;
