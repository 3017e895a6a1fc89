-- The rule's table, and the other tables and views that it keeps from being changed.
CREATE OR REPLACE FUNCTION tidings._relations_used(rule tidings.rules) RETURNS oid[]
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_remove(ARRAY(
        SELECT tidings._table_of($1)::oid
        UNION
        SELECT CASE d.refclassid WHEN 'pg_class'::regclass THEN d.refobjid ELSE nullif(t.typrelid, 0) END
        FROM tidings._compiled($1._author, $1._id) AS c
            JOIN pg_depend AS d ON d.classid = 'pg_proc'::regclass AND d.objid = c.function
            LEFT JOIN pg_type AS t ON d.refclassid = 'pg_type'::regclass AND t.oid = d.refobjid
    ), NULL)
$$;
