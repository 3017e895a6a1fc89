-- Fills a composite made by _narrow from the changed row, by the names that its columns have today. A rule takes this
-- slow way from a rename until it is next compiled.
CREATE OR REPLACE FUNCTION tidings._find_fields(
    holder regprocedure, old anyelement, new anyelement, this anyelement, INOUT fields anycompatible
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE 'SELECT ' || array_to_string(tidings._field_list(holder), ', ') INTO fields USING old, new, this;
END
$$;
