-- Names this database as a source. Events that a broker has acknowledged stay with the old name; all others go out
-- under the new one. A running adapter follows by itself.
--
-- Errors: invalid_parameter_value for a name that a broker would refuse.
CREATE OR REPLACE FUNCTION tidings.set_source(name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT tidings._is_name(name) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s cannot name a source', coalesce(to_json(left(name, 64))::text, 'NULL')),
            HINT = 'A source''s name has 1 to 255 bytes and no control character.';
    END IF;
    UPDATE tidings._identity AS s
    SET name = set_source.name, incarnation = DEFAULT, parent = NULL,
        begins_after = (SELECT acknowledged FROM tidings._source)
    WHERE s.name <> set_source.name;
    IF FOUND THEN
        PERFORM tidings._become_original();
    END IF;
END
$$;
