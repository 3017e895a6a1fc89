-- Compiles a table's watch again if a change to the table's other rules has changed its turn. Another owner's watch
-- stays as it is.
CREATE OR REPLACE FUNCTION tidings._settle_watch(relation regclass) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    watch tidings.rules;
BEGIN
    FOR watch IN
        SELECT * FROM tidings._rules_on(relation) AS r
        WHERE r._watch AND pg_has_role(tidings._owner(r._author, r.owner), 'USAGE')
    LOOP
        IF tidings._captures_at_once(watch, relation)
            <> (to_regproc(tidings._object_name(watch, 'capture')) IS NOT NULL) THEN
            PERFORM tidings._drop_compiled(watch._author, watch._id, triggers_only => true);
            PERFORM tidings._compile(watch.name);
        END IF;
    END LOOP;
END
$$;
