-- The table that a rule is on. If CASCADE has left nothing of the rule, it is the table that has that name now, if any.
CREATE OR REPLACE FUNCTION tidings._table_of(rule tidings.rules) RETURNS regclass
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(
        (SELECT c.relation FROM tidings._compiled($1._author, $1._id) AS c WHERE c.is_query LIMIT 1),
        tidings._table_named($1.relation, $1._path))
$$;
