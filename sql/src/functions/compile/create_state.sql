-- Makes the rows that a rule's firings update, if it needs any. Those from an earlier compilation stay.
CREATE OR REPLACE FUNCTION tidings._create_state(rule tidings.rules, action regprocedure) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = on AS $$
BEGIN
    IF tidings._counts_firings(action) THEN
        INSERT INTO tidings._rule_counts (rule_id, author) VALUES (rule._id, rule._author) ON CONFLICT DO NOTHING;
    END IF;
    IF rule.on_error = 'skip' THEN
        INSERT INTO tidings._rule_errors (rule_id, author, slot)
        SELECT rule._id, rule._author, generate_series(0, 99) ON CONFLICT DO NOTHING;
        EXECUTE format('CREATE SEQUENCE %s MINVALUE 0 MAXVALUE 99 CYCLE START %s', tidings._object_name(rule, 'errors'),
            (SELECT slot FROM tidings._rule_errors WHERE rule_id = rule._id ORDER BY at NULLS FIRST, slot LIMIT 1));
    END IF;
END
$$;
