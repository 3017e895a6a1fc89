-- A row of notification_types that extends another, with what it inherits and with its definition.
--
-- What it inherits is written into the row. Sources fill attributes by position, so a later change of the supertype
-- must not move them. A subtype's events reach the supertype's subscribers, so it takes the same right as sending that.
--
-- Errors: TD003; insufficient_privilege if the supertype is another author's.
CREATE OR REPLACE FUNCTION tidings._define_subtype(type tidings.notification_types, path name[])
RETURNS tidings.notification_types
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off AS $$
DECLARE
    supertype tidings.notification_types;
    ancestors text[];
    own text[] := '{}';
    problem text;
BEGIN
    SELECT * INTO supertype FROM tidings.notification_types AS t WHERE t.name = type.extends;
    ancestors := array_remove(
        supertype.extends || ARRAY(SELECT jsonb_array_elements_text(supertype._definition -> 'ancestors')), NULL);
    IF type.name = ANY (type.extends || ancestors) THEN
        PERFORM tidings._refuse('type', type.name, 'it would be its own supertype',
            'A type cannot extend itself, or a type that extends it.');
    ELSIF supertype.name IS NULL THEN
        PERFORM tidings._refuse('type', type.name,
            format('it extends %s, which this database does not declare', to_json(left(type.extends, 255))),
            concat_ws(' ', tidings._suggest(type.extends, ARRAY(SELECT name FROM tidings.notification_types)),
                'Declare the supertype in tidings.notification_types here too, even if brokers know it already.'));
    ELSIF cardinality(ancestors) >= 32 THEN
        PERFORM tidings._refuse('type', type.name, 'it would have more than 32 supertypes above it',
            'Extend a type that is nearer to the top.');
    ELSIF type._author NOT IN (0, supertype._author) THEN
        PERFORM tidings._check_owner('type', supertype.name, tidings._owner(supertype._author, supertype.owner));
    END IF;

    IF NOT type._inferred THEN
        type.attributes := CASE WHEN type.attributes ~ '[^[:space:]]' THEN type.attributes END;
        IF type.attributes IS NOT NULL THEN
            own := ARRAY(SELECT a.name FROM tidings._parse_attributes(type.name, type.attributes, path) AS a);
        END IF;
        SELECT concat_ws(', ', string_agg(format('%I %s', a ->> 'name', a ->> 'type'), ', ' ORDER BY place),
            type.attributes)
        INTO type.attributes
        FROM jsonb_array_elements(supertype._definition -> 'attributes') WITH ORDINALITY AS inherited (a, place)
        WHERE a ->> 'name' <> ALL (own);
    END IF;

    -- Before the key is inherited, so that a missing attribute is not reported as a wrong key.
    type._definition := tidings._define_type(type, path) || jsonb_strip_nulls(
        jsonb_build_object('extends', type.extends, 'ancestors', nullif(ancestors, '{}')));
    problem := tidings._misfit(supertype._definition, type._definition);
    IF problem IS NOT NULL THEN
        PERFORM tidings._refuse('type', type.name, problem,
            'A subtype has every attribute of its supertype, under the same name and with the same or a narrower type.');
    END IF;
    IF coalesce(cardinality(type.key), 0) = 0 THEN
        type.key := supertype.key;
        type._definition := jsonb_set(type._definition, '{key}', supertype._definition -> 'key');
    END IF;
    RETURN type;
END
$$;
