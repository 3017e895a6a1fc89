-- Raises the error for a wrong definition. The subject is 'rule' (SQLSTATE TD002) or 'type' (TD003). Given the text of
-- the column at fault and a place in it, the detail shows that line with carets under the place.
CREATE OR REPLACE FUNCTION tidings._refuse(
    subject text, name text, problem text, hint text,
    part text DEFAULT NULL, written text DEFAULT NULL, start int DEFAULT NULL, width int DEFAULT 1
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    code CONSTANT text := CASE subject WHEN 'rule' THEN 'TD002' ELSE 'TD003' END;
    message CONSTANT text := format('%s %s: %s', subject, coalesce(to_json(left(name, 255))::text, 'NULL'), problem);
    before text;
    after text;
BEGIN
    IF written IS NULL OR start IS NULL THEN
        RAISE USING ERRCODE = code, MESSAGE = message, HINT = hint;
    END IF;
    before := substring(right(left(written, start - 1), 80) FROM E'[^\n\r]*$');
    after := substring(substr(written, start, 80) FROM E'^[^\n\r]*');
    RAISE USING ERRCODE = code, MESSAGE = message, HINT = hint,
        DETAIL = format(E'In the %s, at character %s:\n  %s\n  %s%s', part, start,
            translate(before || after, E'\t', ' '),
            repeat(' ', length(before)), repeat('^', greatest(1, least(width, length(after)))));
END
$$;
