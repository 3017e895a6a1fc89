-- The text, or NULL if it has bytes that cannot be converted to UTF-8. The server would fail the whole query that sent
-- those to the adapter, and every retry of it. A SQL_ASCII database takes any bytes, and other encodings have codes to
-- which Unicode gives no character.
CREATE OR REPLACE FUNCTION tidings._sendable(value text) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM convert_to(value, 'UTF8');
    RETURN value;
EXCEPTION WHEN untranslatable_character OR character_not_in_repertoire THEN
    RETURN NULL;
END
$$;
