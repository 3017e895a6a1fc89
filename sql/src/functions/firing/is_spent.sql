-- Whether disable_after has disabled one of the caller's rules.
CREATE OR REPLACE FUNCTION tidings._is_spent(id int) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET row_security = on AS $$
    SELECT EXISTS (SELECT FROM tidings._rule_counts WHERE rule_id = id AND spent)
$$;
