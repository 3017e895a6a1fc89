-- Whether a rule captures each row from its trigger's WHEN, ahead of all queued triggers. A watch does, unless it has
-- more to do than read the row, or must wait for an AFTER rule of lower priority.
CREATE OR REPLACE FUNCTION tidings._captures_at_once(rule tidings.rules, relation regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT rule._watch OR rule.action IS NOT NULL OR (tidings._parse_event(rule)).timing <> 'AFTER' THEN
        RETURN false;
    END IF;
    RETURN NOT EXISTS (
        SELECT FROM tidings._compiled(rule._author, rule._id) AS c
        WHERE CASE WHEN c.is_query THEN NOT (tidings._traits(c.function)).row_local END
    ) AND NOT EXISTS (
        SELECT FROM tidings._rules_on(relation) AS r
        WHERE CASE WHEN r.priority < rule.priority THEN (tidings._parse_event(r)).timing = 'AFTER' END);
END
$$;
