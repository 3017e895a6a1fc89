-- Finds the token that an error of _analyse is about, and improves its message and hint.
--
-- PL/pgSQL cannot read an error's position. The suspects are the tokens that the message mentions, in whatever language
-- it is; spoiling each in turn and watching the message change shows which one it is.
CREATE OR REPLACE FUNCTION tidings._find_culprit(
    relation regclass, prefix text, written text, path name[], is_action boolean, state text,
    INOUT problem text, INOUT hint text, OUT start int, OUT width int
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    suffix CONSTANT text := CASE prefix WHEN '' THEN '' ELSE ')' END;
    is_syntax CONSTANT boolean := state = '42601';
    suspect record;
    spoiled text;
    outcome text;
    wrong text;
BEGIN
    -- PostgreSQL reports an unknown field of a parameter as a missing table.
    SELECT t.start, length(t.token), t.name INTO start, width, wrong
    FROM (SELECT *, lag(name, 2) OVER w AS qualifier, lag(token) OVER w AS previous
          FROM tidings._tokens(written) WINDOW w AS (ORDER BY place)) AS t
    WHERE state = '42P01' AND t.previous = '.' AND t.qualifier IN ('old', 'new') AND problem ~ '\m(old|new)\M'
        AND t.name NOT IN (SELECT name FROM tidings._columns(relation))
    ORDER BY t.place LIMIT 1;
    IF FOUND THEN
        problem := format('table %s has no column %s', relation, to_json(wrong));
        hint := tidings._suggest_column(wrong, relation);
        RETURN;
    END IF;

    FOR suspect IN
        SELECT t.* FROM tidings._tokens(written) AS t,
            coalesce(CASE WHEN is_syntax THEN t.token END, t.name, btrim(t.token, '''')) AS s (said)
        WHERE strpos(problem, '"' || s.said || '"') > 0
            OR (NOT is_syntax AND t.name IS NOT NULL
                AND (strpos(problem, '.' || s.said || ' ') > 0 OR strpos(problem, '.' || s.said || '"') > 0
                    OR strpos(translate(problem, '.', ' '), ' ' || s.said || '(') > 0))
            OR (state IN ('42883', '42725') AND t.kind = 'symbol' AND strpos(problem, ' ' || s.said || ' ') > 0)
        -- Analysis stops at the first error, so spoiling a later token changes nothing.
        ORDER BY CASE WHEN is_syntax THEN t.place ELSE -t.place END
        LIMIT 50
    LOOP
        spoiled := overlay(written PLACING CASE
            WHEN is_syntax THEN suspect.token || ' { '
            WHEN suspect.kind = 'symbol' THEN suspect.token || '#'
            WHEN suspect.kind = 'string' THEN 'NULL'
            ELSE 'tidings_probe'
        END FROM suspect.start FOR length(suspect.token));
        outcome := (tidings._analyse(relation, prefix || spoiled || suffix, path, is_action)).problem;
        IF is_syntax = (outcome IS NOT DISTINCT FROM problem) THEN
            start := suspect.start;
            width := length(suspect.token);
            wrong := suspect.name;
            EXIT;
        END IF;
    END LOOP;

    IF start IS NULL AND is_syntax AND problem ~ '"[);]"' THEN
        -- That token is one that was put after the text.
        problem := 'syntax error at end of input';
        start := length(written) + 1;
    ELSIF start IS NULL THEN
        start := 1;
        width := length(written);
    END IF;

    PERFORM tidings._use_path(path);
    hint := coalesce(CASE
        WHEN wrong IS NULL THEN NULL
        WHEN state = '42703' THEN tidings._suggest_column(wrong, VARIADIC relation || ARRAY(
            SELECT c.oid::regclass FROM pg_class AS c
            WHERE c.relname IN (SELECT name FROM tidings._tokens(written)) AND c.relkind IN ('r', 'p', 'v', 'm', 'f')))
        WHEN state = '42P01' AND hint = '' THEN
            coalesce(tidings._suggest_table(wrong), tidings._suggest(wrong, '{OLD,NEW}'))
        WHEN state = '42883' AND NOT EXISTS (SELECT FROM pg_proc WHERE proname = wrong) THEN
            tidings._suggest(wrong, ARRAY(SELECT DISTINCT proname::text FROM pg_proc WHERE pg_function_is_visible(oid)))
    END, nullif(replace(hint, 'tidings_row', 'NEW'), ''),
        'Write it as in a query, with OLD and NEW for the changed row.');
END
$$;
