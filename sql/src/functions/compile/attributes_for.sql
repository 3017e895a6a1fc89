-- The attributes of a type that a rule is to send.
--
-- Errors: TD002 if there is no such type; insufficient_privilege if it is another author's.
CREATE OR REPLACE FUNCTION tidings._attributes_for(rule tidings.rules, type_name text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    declared tidings.notification_types;
BEGIN
    SELECT * INTO declared FROM tidings.notification_types WHERE name = type_name;
    IF NOT FOUND THEN
        PERFORM tidings._refuse('rule', rule.name, format('there is no type %s', to_json(type_name)),
            coalesce(tidings._suggest(type_name, ARRAY(SELECT name FROM tidings.notification_types)),
                'Insert it into tidings.notification_types first.'),
            'type', type_name, 1, length(type_name));
    END IF;
    IF rule._author NOT IN (0, declared._author) THEN
        PERFORM tidings._check_owner('type', declared.name, tidings._owner(declared._author, declared.owner));
    END IF;
    RETURN declared._definition -> 'attributes';
END
$$;
