-- The names of the rules that tidings.watch made for a table.
CREATE OR REPLACE FUNCTION tidings._watches(target regclass) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT r.name FROM tidings.rules AS r
    WHERE r._watch AND EXISTS (SELECT FROM tidings._compiled(r._author, r._id) AS c WHERE c.relation = target)
$$;
