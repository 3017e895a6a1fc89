-- The action that disables its rule once it has been called so many times. The count commits and rolls back with the
-- writer, and _may_fire has made the writers take turns.
--
-- A trigger cannot drop itself, so the rule keeps its triggers and _may_fire turns them away.
-- Errors: TD002 if it is called from anywhere but the text of an action.
CREATE OR REPLACE FUNCTION tidings.disable_after(firings bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = on AS $$
DECLARE
    firing CONSTANT text := current_setting('tidings.firing', true);
    id CONSTANT int := substring(firing FROM '^[0-9]{1,9}$');
    is_spent boolean;
BEGIN
    UPDATE tidings._rule_counts SET calls = calls + 1, spent = spent OR coalesce(calls + 1 >= firings, false)
    WHERE rule_id = id
    RETURNING spent INTO is_spent;
    IF NOT FOUND THEN
        RAISE 'tidings.disable_after was called outside the action of a rule'
            USING ERRCODE = 'TD002', HINT = 'Write the call in the action itself, not in a function that it calls.';
    ELSIF (firings > 0) IS NOT TRUE THEN
        PERFORM tidings._refuse('rule', name, format('it cannot be disabled after %L firings', firings),
            'Give disable_after a number from 1 up.')
        FROM tidings.rules WHERE _id = id;
    ELSIF is_spent THEN
        PERFORM set_config('tidings.firing', 'spent', true);
        UPDATE tidings.rules SET enabled = false WHERE _id = id AND enabled;
        PERFORM set_config('tidings.firing', firing, true);
    END IF;
END
$$;
