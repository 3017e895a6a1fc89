-- Refuses a change to a type that others extend, unless it only adds or widens attributes and they still fit. It changes
-- no subtype, since those may be another role's. `changed` is NULL if the type was deleted.
--
-- Errors: TD003.
CREATE OR REPLACE FUNCTION tidings._check_subtypes(
    earlier tidings.notification_types, changed tidings.notification_types
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    subtype tidings.notification_types;
    problem text;
BEGIN
    FOR subtype IN SELECT * FROM tidings.notification_types AS t WHERE t.extends = earlier.name ORDER BY t.name LOOP
        problem := CASE
            WHEN changed.name IS DISTINCT FROM earlier.name THEN 'it cannot be removed or renamed'
            WHEN changed.extends IS DISTINCT FROM earlier.extends THEN 'its own supertype cannot change'
            WHEN changed._definition -> 'key' <> earlier._definition -> 'key' THEN 'its key cannot change'
            ELSE (
                SELECT format('its attribute %s cannot be dropped or narrowed', was -> 'name')
                FROM jsonb_array_elements(earlier._definition -> 'attributes') AS e (was)
                    LEFT JOIN jsonb_array_elements(changed._definition -> 'attributes') AS c (kept)
                        ON kept -> 'name' = was -> 'name'
                WHERE kept IS NULL OR NOT tidings._holds(kept, was) LIMIT 1)
        END;
        IF problem IS NOT NULL THEN
            PERFORM tidings._refuse('type', earlier.name, format('%s extends it, so %s', to_json(subtype.name), problem),
                'Delete its subtypes, or set their extends to NULL, first.');
        END IF;
        problem := tidings._misfit(changed._definition, subtype._definition);
        IF problem IS NOT NULL THEN
            PERFORM tidings._refuse('type', earlier.name, problem, 'Add the attribute to its subtypes first.');
        END IF;
    END LOOP;
END
$$;
