-- Raises an error that was caught, so that its context names the function that the user called and not the dozen
-- inside it. Call it in an assignment or a RETURN, since PERFORM would add a line.
CREATE OR REPLACE FUNCTION tidings._restate(state text, message text, detail text, hint text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF detail <> '' THEN
        RAISE USING ERRCODE = state, MESSAGE = message, DETAIL = detail, HINT = hint;
    ELSIF hint <> '' THEN
        RAISE USING ERRCODE = state, MESSAGE = message, HINT = hint;
    END IF;
    RAISE USING ERRCODE = state, MESSAGE = message;
END
$$;
