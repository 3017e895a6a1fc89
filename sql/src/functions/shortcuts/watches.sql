-- The names of the rules that tidings.watch made for a table. Only those are looked at that have a function which
-- depends on the table's row type, so that a watch does not cost as much as all the others.
CREATE OR REPLACE FUNCTION tidings._watches(target regclass) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT r.name FROM tidings.rules AS r
    WHERE r._watch AND CASE
        WHEN 'r' || r._id IN (
            SELECT split_part((SELECT proname FROM pg_proc WHERE oid = d.objid), '_', 1) FROM pg_depend AS d
            WHERE d.classid = 'pg_proc'::regclass AND d.refclassid = 'pg_type'::regclass
                AND d.refobjid = (SELECT reltype FROM pg_class WHERE oid = target))
        THEN EXISTS (SELECT FROM tidings._compiled(r._author, r._id) AS c WHERE c.relation = target)
    END
$$;
