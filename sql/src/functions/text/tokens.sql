-- Splits SQL into tokens as PostgreSQL does with standard_conforming_strings on, so that nothing inside a string, a
-- quoted name or a comment is taken for code.
--
-- kind:  word, quoted, string, unterminated or symbol
-- name:  what a word or a quoted name refers to
-- depth: the brackets open around the token; a bracket itself counts as outside
-- space: the white space and comments before it
CREATE OR REPLACE FUNCTION tidings._tokens(sql text)
RETURNS TABLE (place int, start int, token text, kind text, name text, depth int, space text)
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $function$
DECLARE
    letter CONSTANT text := $re$[A-Za-z_]|[^\x01-\x7F]$re$;
    -- The longest alternative wins.
    pattern CONSTANT text := concat_ws('|',
        $re$[ \t\n\r\f\v]+|--[^\n\r]*|/\*$re$,
        format('(?:%s)(?:%1$s|[0-9$])*', letter),
        $re$"(?:[^"]|"")*"|'(?:[^']|'')*'|[eE]'(?:[^'\\]|''|\\.)*'|[eE]'$re$,
        format('[$](?:(?:%s)(?:%1$s|[0-9])*)?[$]|[$][0-9]+', letter),
        $re$[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?$re$,
        $re$(?:(?!--|/\*)[-+*/<>=~!@#%^&|`?])+|::|.$re$);
    next_start int := 1;
    closed boolean;
    rescan boolean;
    scans int := 0;
    nesting int;
    piece text;
BEGIN
    place := 0;
    depth := 0;
    space := '';
    WHILE next_start <= length(sql) LOOP
        scans := scans + 1;
        IF scans > 501 THEN
            RAISE program_limit_exceeded USING MESSAGE = 'the text has more than 500 block comments and dollar quotes',
                HINT = 'Use -- comments and plain quotes.';
        END IF;
        FOR token IN SELECT m[1] FROM regexp_matches(substr(sql, next_start), pattern, 'g') AS m LOOP
            start := next_start;
            closed := token NOT IN ('"', '''', 'e''', 'E''');
            -- The pattern cannot find the end of a block comment or a dollar quote, and must start again after one.
            rescan := token = '/*' OR (token LIKE '$%$');
            IF token = '/*' THEN
                token := '';
                nesting := 0;
                FOR piece IN SELECT (regexp_matches(substr(sql, start), $re$/\*|\*/|[^*/]+|.$re$, 'g'))[1] LOOP
                    token := token || piece;
                    nesting := nesting + (piece = '/*')::int - (piece = '*/')::int;
                    EXIT WHEN nesting = 0;
                END LOOP;
                closed := nesting = 0;
            ELSIF rescan THEN
                piece := substr(sql, start + length(token));
                closed := strpos(piece, token) > 0;
                token := token || split_part(piece, token, 1) || token;
            END IF;
            next_start := start + length(token);

            IF closed AND token ~ $re$^(?:[ \t\n\r\f\v]|--|/\*)$re$ THEN
                space := space || token;
            ELSE
                kind := CASE
                    WHEN NOT closed THEN 'unterminated'
                    WHEN rescan OR token LIKE '%''' THEN 'string'
                    WHEN token LIKE '"%' THEN 'quoted'
                    WHEN token ~ ('^(?:' || letter || ')') THEN 'word'
                    ELSE 'symbol'
                END;
                name := CASE kind
                    WHEN 'word' THEN lower(token COLLATE "C")
                    WHEN 'quoted' THEN replace(substr(token, 2, length(token) - 2), '""', '"')
                END;
                place := place + 1;
                depth := depth - (token IN (')', ']'))::int;
                RETURN NEXT;
                depth := depth + (token IN ('(', '['))::int;
                space := '';
            END IF;
            IF NOT closed THEN
                RETURN;
            END IF;
            EXIT WHEN rescan;
        END LOOP;
    END LOOP;
END
$function$;
