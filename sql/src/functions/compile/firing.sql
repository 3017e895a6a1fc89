-- The PL/pgSQL of one firing: the condition, the action and the notifications. See _call for "renamed".
--
-- It may run under the writer's search_path (see _settings), so every name in it is qualified, operators too. For that
-- reason it has no CASE on a value, IN or NULLIF, which look their operator up.
CREATE OR REPLACE FUNCTION tidings._firing(rule tidings.rules, plan tidings._plan, renamed boolean) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    operation CONSTANT text := CASE plan.operations WHEN '{TRUNCATE}' THEN '''TRUNCATE''' ELSE 'TG_OP' END;
    arguments CONSTANT text[] := CASE
        WHEN plan.operations = '{TRUNCATE}' THEN ARRAY['NULL', 'NULL', 'NULL']
        WHEN plan.operations = '{DELETE}' THEN ARRAY['OLD', 'NEW', 'OLD']
        WHEN 'DELETE' = ANY (plan.operations) THEN ARRAY['OLD', 'NEW', 'coalesce(NEW, OLD)']
        ELSE ARRAY['OLD', 'NEW', 'NEW']
    END || operation;
    lines text[] := tidings._inserts(rule, plan, ARRAY[arguments], renamed);
    action text[];
BEGIN
    IF plan.rekeyed IS NOT NULL THEN
        lines := format('IF TG_OP OPERATOR(pg_catalog.=) ''UPDATE'' AND %s THEN',
                tidings._call(rule, plan.rekeyed, arguments, renamed))
            || tidings._indent(tidings._inserts(rule, plan,
                ARRAY[['OLD', 'NULL', 'OLD', '''DELETE'''], ['NULL', 'NEW', 'NEW', '''INSERT''']], renamed))
            || 'ELSE'::text || tidings._indent(lines) || 'END IF;'::text;
    END IF;

    IF plan.action IS NOT NULL THEN
        action := ARRAY[format('PERFORM %s;', tidings._call(rule, plan.action, arguments, renamed))];
        IF tidings._counts_firings(plan.action) THEN
            action := ARRAY['DECLARE',
                    '    enclosing text := pg_catalog.current_setting(''tidings.firing'', true);',
                    'BEGIN',
                    format('    PERFORM pg_catalog.set_config(''tidings.firing'', ''%s'', true);', rule._id)]
                || tidings._indent(action)
                || ARRAY['    PERFORM pg_catalog.set_config(''tidings.firing'', enclosing, true);', 'END;'];
        END IF;
        lines := CASE rule.action_timing WHEN 'before' THEN action || lines ELSE lines || action END;
    END IF;
    IF tidings._counts_firings(plan.action) THEN
        lines := format('IF tidings._may_fire(%s) THEN', rule._id) || tidings._indent(lines) || 'END IF;'::text;
    END IF;
    IF plan.condition IS NOT NULL THEN
        lines := format('IF EXISTS (SELECT FROM %s AS c (holds) WHERE c.holds) THEN',
            tidings._call(rule, plan.condition, arguments, renamed)) || tidings._indent(lines) || 'END IF;'::text;
    END IF;

    IF rule.on_error = 'skip' THEN
        -- OTHERS leaves out a failed ASSERT, and a cancellation, which must reach the writer.
        lines := 'BEGIN'::text || tidings._indent(lines) || ARRAY[
            -- These pass when the writer tries again, and the event is then not lost.
            'EXCEPTION WHEN lock_not_available OR deadlock_detected OR serialization_failure THEN',
            '    RAISE;',
            'WHEN OTHERS OR assert_failure THEN',
            format('    PERFORM tidings._record_error(%s, %L, %s, SQLSTATE, SQLERRM);',
                rule._id, tidings._object_name(rule, 'errors'), operation),
            'END;'];
    END IF;
    RETURN lines;
END
$$;
