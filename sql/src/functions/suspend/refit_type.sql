-- Infers a type again after a migration, from one of its sources, and returns that source's query.
--
-- An attribute keeps its name, and its data type too unless the migration changed its column's. A watch loses the
-- attributes whose columns are gone. With no query to go on, the source is taken as the store has it.
CREATE OR REPLACE FUNCTION tidings._refit_type(
    rule tidings.rules, target regclass, notification tidings.rule_notifications, types_before jsonb, INOUT query text
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_shared CONSTANT boolean := EXISTS (
        SELECT FROM tidings.rule_notifications AS n WHERE n.type = notification.type AND n.rule <> notification.rule);
    declared tidings.notification_types;
    places int[];
    types text[];
    inferred text;
BEGIN
    SELECT * INTO declared FROM tidings.notification_types WHERE name = notification.type;
    IF declared._inferred IS NOT TRUE OR NOT pg_has_role(tidings._owner(declared._author, declared.owner), 'USAGE') THEN
        RETURN;
    END IF;
    places := ARRAY(SELECT generate_series(1, jsonb_array_length(declared._definition -> 'attributes')));

    IF rule._watch AND (tidings._analyse(target, coalesce(query, notification.source), '{}')).state IS NOT NULL THEN
        SELECT array_agg(place ORDER BY place), 'SELECT ' || string_agg(item, ', ' ORDER BY place) INTO places, query
        FROM tidings._select_list(coalesce(query, notification.source))
        WHERE (tidings._analyse(target, 'SELECT ' || item, '{}')).state IS NULL;
        UPDATE tidings.rule_notifications AS n
        SET source = (SELECT 'SELECT ' || string_agg(item, ', ' ORDER BY place)
                      FROM tidings._select_list(n.source) WHERE place = ANY (places))
        WHERE n.rule = notification.rule AND n.type = notification.type;
    END IF;

    IF query IS NULL AND NOT is_shared AND NOT rule._watch THEN
        inferred := tidings._infer_attributes(rule, target, notification.source, notification._path);
    ELSE
        types := tidings._column_types(rule, target, coalesce(query, notification.source), notification._path);
        SELECT string_agg(format('%I %s', a ->> 'name',
            CASE WHEN coalesce(types_before ->> place - 1 <> now, NOT is_shared) THEN now ELSE a ->> 'type' END),
            ', ' ORDER BY place)
        INTO inferred
        FROM unnest(places, types) AS c (place, now),
            LATERAL (SELECT declared._definition -> 'attributes' -> place - 1) AS attribute (a)
        WHERE cardinality(types) = cardinality(places);
    END IF;
    -- Even the same text can mean other data types now.
    UPDATE tidings.notification_types SET attributes = inferred WHERE name = declared.name AND inferred IS NOT NULL;
END
$$;
