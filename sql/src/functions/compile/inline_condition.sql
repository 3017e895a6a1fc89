-- A rule's condition as an expression for its triggers' WHEN, or NULL if it must be tested in the trigger's function.
--
-- WHEN runs as the writer and with its settings, so it takes the condition only if neither can matter. A row that fails
-- it there costs no call and no place in the queue of triggers.
CREATE OR REPLACE FUNCTION tidings._inline_condition(rule tidings.rules, plan tidings._plan) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT t.expression FROM tidings._traits(plan.condition) AS t
    -- An error in WHEN cannot be caught, and has no context that names the rule. These fail on ordinary values.
    WHERE rule.on_error = 'abort' AND t.expression !~ ' [/%] (?![(]*[1-9])|\m(div|mod|sqrt|ln|log|power)[(]'
        AND NOT (t.expression ~ ' (->|#>) '
            AND t.expression ~ '[)]::(boolean|smallint|integer|bigint|numeric|real|double)')
        AND CASE plan.timing
            -- PostgreSQL forbids the whole of NEW there once the table has a generated column.
            WHEN 'BEFORE' THEN t.expression !~ '[$][23](?![)][.])'
            -- WHEN is evaluated at the change, and these would have moved on by the commit.
            WHEN 'AT COMMIT' THEN t.expression !~ '(clock|statement)_timestamp'
            ELSE true
        END
$$;
