-- Makes the advertisement of a type agree with notification_types, and returns its version, or NULL if there is no such
-- type. It only copies a checked row, so any author may call it. A change takes the store's lock, by which the
-- adapter learns of it.
CREATE OR REPLACE FUNCTION tidings._advertise(type_name text) RETURNS int
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    declared tidings.notification_types;
    version_id int;
BEGIN
    SELECT * INTO declared FROM tidings.notification_types WHERE name = type_name;
    IF NOT FOUND THEN
        DELETE FROM tidings._advertisements WHERE type = type_name;
        PERFORM tidings._lock_store() WHERE FOUND;
        RETURN NULL;
    END IF;

    SELECT id INTO version_id FROM tidings._type_versions
    WHERE type = type_name AND definition = declared._definition AND id / 1000000 = declared._author;
    IF NOT FOUND THEN
        INSERT INTO tidings._type_versions (id, type, definition)
        SELECT coalesce(max(id), declared._author * 1000000) + 1, type_name, declared._definition
        FROM tidings._type_versions
        WHERE id BETWEEN declared._author * 1000000 AND declared._author * 1000000 + 999999
        RETURNING id INTO version_id;
        IF version_id / 1000000 <> declared._author THEN
            PERFORM tidings._refuse('type', type_name, 'its author has defined a million versions of types',
                'Define it as another author.');
        END IF;
    END IF;

    IF NOT EXISTS (SELECT FROM tidings._advertisements
                   WHERE version = version_id AND publishes IS NOT DISTINCT FROM declared.publishes) THEN
        PERFORM tidings._lock_store();
        INSERT INTO tidings._advertisements VALUES (type_name, version_id, declared.publishes)
        ON CONFLICT (type) DO UPDATE SET version = excluded.version, publishes = excluded.publishes;
    END IF;
    RETURN version_id;
END
$$;
