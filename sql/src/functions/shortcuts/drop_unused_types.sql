-- Deletes those of these types that a shortcut inferred, that no rule sends any more and that no type extends. A
-- supertype that was kept only for them goes too.
CREATE OR REPLACE FUNCTION tidings._drop_unused_types(names text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    WHILE names IS NOT NULL LOOP
        WITH dropped AS (
            DELETE FROM tidings.notification_types AS t
            WHERE t.name = ANY (names) AND t._inferred
                AND NOT EXISTS (SELECT FROM tidings.rule_notifications WHERE type = t.name)
                AND NOT EXISTS (SELECT FROM tidings.notification_types AS s WHERE s.extends = t.name)
            RETURNING t.extends
        )
        SELECT array_agg(extends) FILTER (WHERE extends IS NOT NULL) INTO names FROM dropped;
    END LOOP;
END
$$;
