-- Looks names up in these schemas until the calling function returns. The caller must have a SET search_path clause,
-- which is what undoes it; this function must have none.
CREATE OR REPLACE FUNCTION tidings._use_path(path name[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.set_config('search_path', tidings._search_path(path), true);
END
$$;
