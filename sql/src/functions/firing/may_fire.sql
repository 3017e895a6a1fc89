-- Whether a rule that calls disable_after has a firing left.
--
-- Locks: the rule's count, until the transaction ends, unless it is spent. Whether this firing is the last depends on
-- whether the one before it commits.
CREATE OR REPLACE FUNCTION tidings._may_fire(id int) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = on AS $$
BEGIN
    PERFORM FROM tidings._rule_counts WHERE rule_id = id AND NOT spent FOR UPDATE;
    IF FOUND THEN
        RETURN true;
    ELSIF NOT tidings._is_spent(id) THEN
        RAISE serialization_failure USING MESSAGE = 'the rule changed after this transaction began',
            HINT = 'Run the transaction again.';
    END IF;
    RETURN false;
END
$$;
