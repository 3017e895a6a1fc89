-- All that the rule editor shows, as one JSON document: the rules, the types, and the tables that the role owns.
SELECT jsonb_build_object(
    'source', (SELECT source FROM tidings.status),
    'rules', (
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'name', r.name, 'relation', s.relation, 'event', s.event, 'condition', r.condition, 'enabled', r.enabled,
            'priority', r.priority, 'active_during', r.active_during::text, 'action', r.action,
            'action_timing', r.action_timing, 'on_error', r.on_error, 'on_replica', r.on_replica, 'owner', r.owner,
            'watch', r._watch, 'state', s.state, 'problem', s.problem, 'fix', s.fix,
            'today', jsonb_build_object('condition', s.condition, 'action', s.action, 'sources', s.sources),
            'notifications', (
                SELECT coalesce(jsonb_agg(
                    jsonb_build_object('type', n.type, 'source', n.source, 'retracts', n.retracts) ORDER BY n._id), '[]')
                FROM tidings.rule_notifications AS n WHERE n.rule = r.name)
        ) ORDER BY r.name), '[]')
        FROM tidings.rules AS r JOIN tidings.rule_status AS s ON s.rule = r.name),
    'types', (
        SELECT coalesce(jsonb_agg(jsonb_build_object(
            'name', name, 'attributes', attributes, 'key', key, 'extends', extends, 'publishes', publishes,
            'snapshot', snapshot, 'inferred', _inferred, 'definition', _definition
        ) ORDER BY name), '[]')
        FROM tidings.notification_types),
    'tables', (
        SELECT coalesce(jsonb_agg(jsonb_build_object('name', t.name, 'columns', (
            SELECT coalesce(jsonb_agg(jsonb_build_object(
                'name', attname, 'quoted', quote_ident(attname), 'type', format_type(atttypid, atttypmod)
            ) ORDER BY attnum), '[]')
            FROM pg_attribute WHERE attrelid = t.oid AND attnum > 0 AND NOT attisdropped
        )) ORDER BY t.name), '[]')
        FROM (
            SELECT c.oid, c.oid::regclass::text AS name
            FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
            WHERE c.relkind IN ('r', 'p') AND pg_has_role(c.relowner, 'USAGE')
                AND n.nspname !~ '^(pg_.*|information_schema|tidings|tidings_rules(_[0-9]+)?)$'
            ORDER BY c.relispartition, 2 LIMIT 5000
        ) AS t)
)::text
