-- Each rule's health, and its text with today's names. What is not compiled shows as it was written.
CREATE OR REPLACE VIEW tidings.rule_status AS
SELECT r.name AS rule,
    coalesce(tidings._compiled_relation(r)::text, r.relation) AS relation,
    r.enabled,
    CASE
        WHEN tidings._is_suspended(r) THEN 'suspended'
        WHEN NOT r.enabled THEN 'disabled'
        WHEN d.problem IS NOT NULL THEN 'broken'
        ELSE 'ok'
    END AS state,
    d.problem,
    d.fix,
    tidings._current_event(r, queries) AS event,
    coalesce(regexp_replace(tidings._readable(queries ->> ('Condition: ' || r.condition)),
        '^SELECT (\(.*\))(?: AS "\?column\?")?$', '\1'), r.condition) AS condition,
    coalesce(tidings._readable(queries ->> ('Action: ' || r.action)), r.action) AS action,
    (SELECT jsonb_object_agg(n.type, coalesce(tidings._readable(queries ->> ('Source: ' || n.source)), n.source))
     FROM tidings.rule_notifications AS n WHERE n.rule = r.name) AS sources
FROM tidings.rules AS r, tidings._diagnose(r) AS d, tidings._current_queries(r) AS queries;
