-- "Did you mean ...?" for a table that was not found, in any schema.
CREATE OR REPLACE FUNCTION tidings._suggest_table(wrong text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(
        min(format('Did you mean %s?', oid::regclass)) FILTER (WHERE lower(relname) = lower(wrong)),
        tidings._suggest(wrong, array_agg(quote_ident(relname)) || array_agg(oid::regclass::text)))
    FROM pg_class
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
        AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema', 'tidings')
$$;
