-- The table that a rule is compiled for, whatever it is called now. NULL if the rule has since been given another.
CREATE OR REPLACE FUNCTION tidings._compiled_relation(rule tidings.rules) RETURNS regclass
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT c.relation FROM tidings._compiled($1._author, $1._id) AS c WHERE c.note ^@ format('ON %L ', $1.relation)
$$;
