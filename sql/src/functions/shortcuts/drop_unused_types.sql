-- Deletes those of these types that a shortcut inferred and no rule sends any more.
CREATE OR REPLACE FUNCTION tidings._drop_unused_types(names text[]) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    DELETE FROM tidings.notification_types AS t
    WHERE t.name = ANY (names) AND t._inferred
        AND NOT EXISTS (SELECT FROM tidings.rule_notifications WHERE type = t.name)
$$;
