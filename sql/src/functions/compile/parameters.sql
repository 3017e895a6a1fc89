-- The parameters of every query of a rule. "this" is the row that a bare column refers to.
CREATE OR REPLACE FUNCTION tidings._parameters(relation regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('old %1$s, new %1$s, this %1$s, tg_op pg_catalog.text', relation)
$$;
