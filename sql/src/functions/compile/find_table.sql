-- Looks up the table that a rule names, without locking it.
CREATE OR REPLACE FUNCTION tidings._find_table(rule_name text, written text, path name[]) RETURNS regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM tidings._use_path(path);
    -- regclass would take a number or a dash for a table, and pass NULL on.
    IF written IS NULL OR written ~ '^([0-9]+|-)$' THEN
        RAISE undefined_table USING MESSAGE = format('%L is not the name of a table', written);
    END IF;
    RETURN written::regclass;
EXCEPTION WHEN undefined_table OR invalid_schema_name OR invalid_name OR syntax_error OR feature_not_supported THEN
    PERFORM tidings._refuse('rule', rule_name, SQLERRM,
        coalesce(tidings._suggest_table(written), 'Name a table, with its schema if that is not on the search_path.'),
        'relation', written, 1, length(written));
END
$$;
