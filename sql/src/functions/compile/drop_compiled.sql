-- Drops what was compiled from one rule, or from all of an author's if the rule is NULL. With triggers_only the queries
-- stay, and go on following renames. What an AT COMMIT rule has pending fires first.
--
-- Locks: the rule's table, in ACCESS EXCLUSIVE mode, if it has triggers.
CREATE OR REPLACE FUNCTION tidings._drop_compiled(author int, rule_id int, triggers_only boolean DEFAULT false)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    -- The range of the rule's names, as in _compiled.
    low CONSTANT name := concat('r', rule_id || '_');
    high CONSTANT name := coalesce('r' || rule_id || '`', 's');
    functions text;
    types text;
    dropping text;
BEGIN
    PERFORM tidings._fire_deferred(ARRAY(SELECT c.function FROM tidings._compiled(author, rule_id) AS c));

    SELECT string_agg(c.function::text, ', ') INTO functions
    FROM tidings._compiled(author, rule_id) AS c
    WHERE c.writes OR NOT triggers_only;
    IF functions IS NOT NULL THEN
        EXECUTE format('DROP FUNCTION %s CASCADE', functions);
    END IF;

    FOR dropping IN
        SELECT format('DROP %s %s', CASE c.relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, c.oid::regclass)
        FROM pg_class AS c JOIN tidings._authors AS a ON c.relnamespace = to_regnamespace(a.schema)
        WHERE a.id = author AND c.relkind IN ('r', 'S') AND c.relname >= low AND c.relname < high
    LOOP
        EXECUTE dropping;
    END LOOP;

    SELECT string_agg(t.oid::regtype::text, ', ') INTO types
    FROM pg_type AS t JOIN tidings._authors AS a ON t.typnamespace = to_regnamespace(a.schema)
    WHERE a.id = author AND t.typname >= low AND t.typname < high AND NOT triggers_only;
    IF types IS NOT NULL THEN
        EXECUTE format('DROP TYPE %s', types);
    END IF;
END
$$;
