-- Why the definition `subtype` cannot extend the definition `supertype`, or NULL if it can.
CREATE OR REPLACE FUNCTION tidings._misfit(supertype jsonb, subtype jsonb) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN own IS NULL
        THEN format('%s lacks the attribute %s of %s', subtype -> 'name', inherited -> 'name', supertype -> 'name')
        ELSE format('attribute %s is %s in %s, which does not fit its %s in %s',
            own -> 'name', own ->> 'type', subtype -> 'name', inherited ->> 'type', supertype -> 'name')
    END
    FROM jsonb_array_elements(supertype -> 'attributes') WITH ORDINALITY AS i (inherited, place)
        LEFT JOIN jsonb_array_elements(subtype -> 'attributes') AS o (own) ON own -> 'name' = inherited -> 'name'
    WHERE own IS NULL OR NOT tidings._holds(inherited, own)
    ORDER BY place LIMIT 1
$$;
