-- Refuses what cannot name a rule or a type.
CREATE OR REPLACE FUNCTION tidings._check_name(subject text, name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT tidings._is_name(name) THEN
        PERFORM tidings._refuse(subject, name, format('this cannot name a %s', subject),
            'A name has 1 to 255 bytes and no control characters.');
    END IF;
END
$$;
