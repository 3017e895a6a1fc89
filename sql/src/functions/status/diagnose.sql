-- The first thing that is wrong with a rule, and what mends it. Both are NULL for a sound rule. It changes nothing.
CREATE OR REPLACE FUNCTION tidings._diagnose(rule tidings.rules, OUT problem text, OUT fix text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    target CONSTANT regclass := tidings._table_of(rule);
    owner CONSTANT regrole := quote_ident(tidings._owner(rule._author, rule.owner));
    compile CONSTANT text := format('UPDATE tidings.rules SET enabled = true WHERE name = %L;', rule.name);
    firing CONSTANT "char" := CASE WHEN rule.on_replica THEN 'A' ELSE 'O' END;
BEGIN
    IF tidings._is_suspended(rule) THEN
        RETURN;
    ELSIF target IS NULL THEN
        problem := format('its table %s was dropped', rule.relation);
        fix := format('SELECT tidings.drop_rule(%L);', rule.name);
        RETURN;
    END IF;

    SELECT format('DROP ... CASCADE removed something that its %s used, so it sends nothing', part) INTO problem
    FROM tidings._lost_part(rule) AS part WHERE part IS NOT NULL;
    IF FOUND THEN
        fix := CASE WHEN rule._watch
            THEN format('SELECT tidings.suspend(%1$L), tidings.resume(%1$L);', target)
            ELSE format('Define the rule again without what was dropped, or put that back and run: %s', compile)
        END;
        RETURN;
    END IF;

    SELECT format('it was reassigned to %s, which has not taken over from its owner %s', p.proowner::regrole, owner),
        format('SELECT tidings.grant_author(%L);', p.proowner::regrole)
    INTO problem, fix
    FROM tidings._compiled(rule._author, rule._id) AS c JOIN pg_proc AS p ON p.oid = c.function
    WHERE rule._author <> 0 AND NOT pg_has_role(p.proowner, owner, 'USAGE');
    IF FOUND THEN
        RETURN;
    END IF;

    SELECT format('its owner %s no longer owns table %s', owner, target),
        format('ALTER TABLE %s OWNER TO %s;', target, owner)
    INTO problem, fix
    FROM pg_class WHERE oid = target AND NOT pg_has_role(owner, relowner, 'USAGE');
    IF FOUND OR NOT rule.enabled THEN
        RETURN;
    END IF;

    IF NOT tidings._is_intact(rule) THEN
        problem := format('a trigger of it is missing from table %s, so changes go unpublished', target);
        fix := compile;
        RETURN;
    END IF;

    SELECT string_agg(DISTINCT format('its trigger on %s %s', t.tgrelid::regclass, CASE t.tgenabled
            WHEN 'D' THEN 'is disabled'
            WHEN 'R' THEN 'fires only for replicated changes'
            WHEN 'A' THEN 'also fires for replicated changes'
            ELSE 'does not fire for replicated changes'
        END), '; '),
        string_agg(format('ALTER TABLE ONLY %s ENABLE %sTRIGGER %I;', t.tgrelid::regclass,
            CASE firing WHEN 'A' THEN 'ALWAYS ' END, t.tgname), ' ' ORDER BY t.oid)
    INTO problem, fix
    FROM tidings._compiled(rule._author, rule._id) AS c JOIN pg_trigger AS t ON t.tgfoid = c.function
    WHERE t.tgenabled <> firing;
    IF problem IS NULL THEN
        SELECT 'it fails when it fires, since its owner ' || owner || ' lacks ' || string_agg(r, ' and ' ORDER BY r),
            string_agg(format('GRANT %s TO %s;', r, owner), ' ' ORDER BY r)
        INTO problem, fix
        FROM tidings._missing_rights(rule, owner) AS r;
    END IF;
END
$$;
