-- Returns a user's SQL without a final semicolon or comment, having checked that it cannot reach outside a pair of
-- parentheses put around it. Every piece of a user's SQL passes through here before it joins a statement.
CREATE OR REPLACE FUNCTION tidings._enclosable(subject text, name text, part text, written text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t record;
    opened int[] := '{}';
    finish int := 0;
BEGIN
    IF length(written) > 262144 THEN
        PERFORM tidings._refuse(subject, name, format('the %s has more than 262144 characters', part),
            'Move some of it into a view or a function.');
    END IF;
    FOR t IN
        SELECT start, token, kind, lead(kind) OVER (ORDER BY place) AS next_kind FROM tidings._tokens(written)
    LOOP
        IF t.kind = 'unterminated' THEN
            PERFORM tidings._refuse(subject, name, 'a quotation or comment is not closed',
                'Close it. Inside quotes, write a quote twice.', part, written, t.start);
        ELSIF t.kind = 'string' AND t.token ILIKE 'e%' AND t.next_kind = 'string' THEN
            -- PostgreSQL would read backslashes in the second string as escapes, and _tokens does not.
            PERFORM tidings._refuse(subject, name, 'an escape string is continued by another string',
                'Join them with ||.', part, written, t.start, length(t.token));
        ELSIF t.token = ';' THEN
            EXIT WHEN t.next_kind IS NULL;
            PERFORM tidings._refuse(subject, name, format('the %s goes on after a semicolon', part),
                'It cannot hold a second statement.', part, written, t.start);
        ELSIF t.token IN ('(', '[') THEN
            opened := t.start || opened;
            IF cardinality(opened) > 200 THEN
                PERFORM tidings._refuse(subject, name, 'brackets are nested more than 200 deep',
                    'Move some of it into a view or a function.', part, written, t.start);
            END IF;
        ELSIF t.token IN (')', ']') THEN
            IF substr(written, opened[1], 1) IS DISTINCT FROM translate(t.token, ')]', '([') THEN
                PERFORM tidings._refuse(subject, name, 'a bracket is closed that was not opened',
                    'Remove it, or add its partner.', part, written, t.start);
            END IF;
            opened := opened[2:];
        END IF;
        finish := t.start + length(t.token) - 1;
    END LOOP;
    IF opened <> '{}' THEN
        PERFORM tidings._refuse(subject, name, 'a bracket is not closed',
            'Remove it, or add its partner.', part, written, opened[1]);
    END IF;
    RETURN left(written, finish);
END
$$;
