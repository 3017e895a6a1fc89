-- Writes the rule and the source for tidings.watch. It reads the table's columns from the catalogs, which locks
-- nothing.
CREATE OR REPLACE FUNCTION tidings._define_watch(
    wanted tidings.rules, columns text[], with_old boolean, key text[], extends text, publishes text, path name[]
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    target CONSTANT regclass := tidings._find_table(coalesce(wanted.name, wanted.relation), wanted.relation, path);
    names text;
    list text;
    old_list text;
BEGIN
    PERFORM tidings._lock_store();
    wanted.name := coalesce(wanted.name, (SELECT relname FROM pg_class WHERE oid = target));
    PERFORM tidings._check_table(wanted.name, target);
    PERFORM tidings.drop_rule(name) FROM tidings._watches(target) AS name WHERE name <> wanted.name;
    -- A watch passes to a table that has replaced its own under the same name, but never to a namesake in another
    -- schema.
    IF EXISTS (
        SELECT FROM tidings.rules AS r LEFT JOIN pg_class AS watched ON watched.oid = tidings._compiled_relation(r)
        WHERE r.name = wanted.name AND NOT (r._watch AND (coalesce(watched.oid, target) = target
            OR (r.relation = wanted.relation AND watched.relname <> (SELECT relname FROM pg_class WHERE oid = target))))
    ) OR EXISTS (
        SELECT FROM tidings.notification_types AS t
        WHERE t.name = wanted.name AND NOT EXISTS (SELECT FROM tidings.rules WHERE name = wanted.name)
            AND (NOT t._inferred OR t.name IN (SELECT type FROM tidings.rule_notifications))
    ) THEN
        PERFORM tidings._refuse('rule', wanted.name, 'another rule or type has this name',
            format('Choose another, as in tidings.watch(%L, type => ''Changed'').', wanted.relation));
    END IF;

    key := coalesce(tidings._column_names(wanted.name, target, key), ARRAY(
        SELECT a.attname::text
        FROM pg_constraint AS c, unnest(c.conkey) WITH ORDINALITY AS k (number, place), pg_attribute AS a
        WHERE c.conrelid = target AND c.contype = 'p' AND a.attrelid = target AND a.attnum = k.number
        ORDER BY k.place));
    columns := tidings._column_names(wanted.name, target, columns);
    SELECT string_agg(quote_ident(name), ', ' ORDER BY place),
        -- A trigger has no value for a virtual generated column, so the source computes it.
        string_agg(CASE WHEN a.attgenerated = 'v'
            THEN format('CAST(%s AS %s) AS %I', pg_get_expr(d.adbin, target), format_type(type, modifier), name)
            ELSE quote_ident(name)
        END, ', ' ORDER BY place),
        string_agg(format('OLD.%I AS %I', name, ('old_' || name)::name), ', ' ORDER BY place) FILTER (WHERE with_old)
    INTO names, list, old_list
    FROM tidings._columns(target)
        JOIN pg_attribute AS a ON a.attrelid = target AND a.attname = name
        LEFT JOIN pg_attrdef AS d ON d.adrelid = target AND d.adnum = a.attnum
    WHERE columns IS NULL OR name = ANY (columns || key);

    wanted._watch := true;
    wanted.event := format('AFTER INSERT OR UPDATE%s OR DELETE OR TRUNCATE',
        CASE WHEN columns IS NOT NULL THEN ' (' || names || ')' END);
    PERFORM tidings._define_rule(wanted, wanted.name,
        -- A column named tg_op hides the parameter's name.
        'SELECT ' || concat_ws(', ', list, format('lower(%s) AS _op',
            CASE WHEN 'tg_op' IN (SELECT name FROM tidings._columns(target)) THEN '$4' ELSE 'TG_OP' END), old_list),
        nullif(key, '{}'), extends, publishes, path);
END
$$;
