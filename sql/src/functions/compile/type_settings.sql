-- The settings on which to_json's text for a data type depends, or NULL if that is not known.
CREATE OR REPLACE FUNCTION tidings._type_settings(type oid) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    base CONSTANT regtype := (tidings._base_type(type)).type;
    t pg_type;
BEGIN
    SELECT * INTO t FROM pg_type WHERE oid = base;
    RETURN CASE
        WHEN t.typcategory = 'A' AND t.typelem <> 0 THEN tidings._type_settings(t.typelem)
        WHEN t.typtype = 'e' THEN '{}'
        -- A composite type can gain attributes after the rule is compiled.
        WHEN t.typnamespace <> 'pg_catalog'::regnamespace OR t.typtype = 'c' THEN NULL
        WHEN t.typname = 'timestamptz' THEN '{TimeZone}'
        WHEN t.typname IN ('tstzrange', 'tstzmultirange') THEN '{TimeZone,DateStyle}'
        WHEN t.typname IN ('tsrange', 'tsmultirange', 'daterange', 'datemultirange') THEN '{DateStyle}'
        WHEN t.typname = 'interval' THEN '{IntervalStyle}'
        WHEN t.typname IN ('float4', 'float8') OR t.typcategory = 'G' THEN '{extra_float_digits}'
        WHEN t.typname = 'bytea' THEN '{bytea_output}'
        WHEN t.typname = 'money' THEN '{lc_monetary}'
        WHEN t.typname ^@ 'reg' THEN '{quote_all_identifiers}'
        ELSE '{}'
    END;
END
$$;
