-- The items of a query's first select list, with where each begins.
CREATE OR REPLACE FUNCTION tidings._select_list(query text) RETURNS TABLE (place int, start int, item text)
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t record;
BEGIN
    FOR t IN SELECT *, k.depth = 0 AND k.kind <> 'quoted' AS outermost FROM tidings._tokens(query) AS k LOOP
        IF place IS NULL THEN
            place := CASE WHEN t.outermost AND t.name = 'select' THEN 1 END;
        ELSIF t.outermost AND t.token = ',' THEN
            RETURN NEXT;
            place := place + 1;
            start := NULL;
        ELSE
            EXIT WHEN t.outermost AND t.name IN ('from', 'where', 'group', 'having', 'window', 'order', 'limit',
                'offset', 'fetch', 'union', 'intersect', 'except');
            item := CASE WHEN start IS NULL THEN '' ELSE item || t.space END || t.token;
            start := coalesce(start, t.start);
        END IF;
    END LOOP;
    IF start IS NOT NULL THEN
        RETURN NEXT;
    END IF;
END
$$;
