-- Compiles a suspended rule for the tables as a migration has left them. Whatever was changed in the store meanwhile
-- is taken as written; the rest comes from what _suspend_rule recorded.
--
-- Errors: TD002 or TD003 if it no longer fits; insufficient_privilege.
CREATE OR REPLACE FUNCTION tidings._resume_rule(rule tidings.rules) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    away tidings._suspended_rules;
    target regclass;
    kept jsonb;
    w record;
    notification tidings.rule_notifications;
    query text;
    detail text;
    hint text;
BEGIN
    SELECT * INTO away FROM tidings._suspended_rules WHERE rule_id = rule._id;
    IF rule.relation <> away.written_relation OR away.target IS NULL THEN
        target := tidings._find_table(rule.name, rule.relation, rule._path);
    ELSE
        SELECT oid INTO target FROM pg_class WHERE oid = away.target AND away.names ? oid::text;
        target := coalesce(target, tidings._find_table(rule.name, away.target_name, '{}'));
    END IF;
    IF tidings._table_named(rule.relation, rule._path) IS DISTINCT FROM target THEN
        PERFORM tidings._execute(
            format('UPDATE tidings.rules SET relation = %L WHERE _id = %s', target, rule._id), rule._path);
    END IF;
    IF rule.event = away.written_event THEN
        UPDATE tidings.rules SET event = tidings._follow_event($1, away, target) WHERE _id = away.rule_id;
    END IF;

    -- The query of the event is left out, since how it compares columns depends on their data types.
    SELECT coalesce(jsonb_object_agg(key, tidings._follow_renames(value, away.target, away.names)), '{}') INTO kept
    FROM jsonb_each_text(away.queries) WHERE NOT key ^@ 'ON ';
    -- A recorded query has its stars expanded, and casts that suit the old data types. The store's text has neither.
    FOR w IN SELECT * FROM tidings._written_queries(rule) WHERE note = ANY (away.faithful) LOOP
        IF kept -> w.note = away.queries -> w.note AND (tidings._has_star(w.written)
            OR tidings._try_resolve(rule, target, w.part, kept ->> w.note, w.path) IS NULL) THEN
            kept := kept - w.note;
        END IF;
    END LOOP;
    FOR notification IN SELECT * FROM tidings.rule_notifications AS n WHERE n.rule = $1.name ORDER BY _id LOOP
        query := tidings._refit_type(rule, target, notification,
            away.column_types -> ('Source: ' || notification.source), kept ->> ('Source: ' || notification.source));
        SELECT kept || jsonb_build_object('Source: ' || source, query) INTO kept
        FROM tidings.rule_notifications WHERE _id = notification._id;
    END LOOP;

    DELETE FROM tidings._suspended_rules WHERE rule_id = rule._id;
    PERFORM tidings._compile(rule.name, kept);
    -- A table that replaces another does not inherit its grants.
    SELECT string_agg(r, ' and ') INTO detail
    FROM tidings._missing_rights(rule, quote_ident(current_user)::regrole) AS r;
    IF detail IS NOT NULL AND rule.enabled THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('rule %s: its owner %I lacks %s', to_json(rule.name), current_user, detail),
            HINT = 'Grant that before tidings.resume.';
    END IF;
EXCEPTION WHEN SQLSTATE 'TD000' THEN
    -- It sent nothing before either, and must not stand in the way of the other rules.
    IF away.was_broken AND NOT rule._watch THEN
        DELETE FROM tidings._suspended_rules WHERE rule_id = rule._id;
        RAISE WARNING USING MESSAGE = SQLERRM, HINT = 'The rule was broken before, and still sends nothing.';
        RETURN;
    END IF;
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    hint := tidings._restate(SQLSTATE, SQLERRM, detail,
        ltrim(format('%s You can redefine or drop rule %s before tidings.resume.', hint, to_json(rule.name))));
END
$$;
