-- Reads a rule's event: BEFORE, AFTER or AT COMMIT, then INSERT, UPDATE [(columns)], DELETE or TRUNCATE, joined by OR.
-- With each column comes where it is written.
CREATE OR REPLACE FUNCTION tidings._parse_event(
    rule tidings.rules, OUT operations text[], OUT columns text[], OUT starts int[], OUT timing text
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    written CONSTANT text := tidings._enclosable('rule', rule.name, 'event', rule.event);
    operation_words CONSTANT text[] := '{INSERT,UPDATE,DELETE,TRUNCATE}';
    expected text[] := '{BEFORE,AFTER,AT}';
    word text;
    t record;
BEGIN
    operations := '{}';
    FOR t IN
        SELECT start, token, name, depth FROM tidings._tokens(written)
        UNION ALL SELECT length(written) + 1, '', NULL, 0
    LOOP
        word := CASE
            WHEN t.token = '' THEN 'the end'
            WHEN t.depth > 0 AND t.name IS NOT NULL THEN 'a column'
            ELSE upper(t.token COLLATE "C")
        END;
        IF word <> ALL (expected) THEN
            PERFORM tidings._refuse('rule', rule.name,
                format('the event should have %s here', array_to_string(expected, ' or ')),
                coalesce(CASE WHEN t.name IS NOT NULL THEN tidings._suggest(word, expected) END,
                    'An event reads like AFTER INSERT OR UPDATE (price, stock) OR DELETE.'),
                'event', rule.event, t.start, length(t.token));
        ELSIF word = ANY (operations) THEN
            PERFORM tidings._refuse('rule', rule.name, format('the event has %s twice', word), 'Write it once.',
                'event', rule.event, t.start, length(t.token));
        ELSIF word = ANY (operation_words) THEN
            operations := operations || word;
        ELSIF word IN ('BEFORE', 'AFTER', 'AT', 'COMMIT') THEN
            timing := concat_ws(' ', timing, word);
        ELSIF word = 'a column' THEN
            columns := columns || t.name::name::text;
            starts := starts || t.start;
        END IF;
        expected := CASE
            WHEN word = 'AT' THEN '{COMMIT}'
            WHEN word IN ('BEFORE', 'AFTER', 'COMMIT', 'OR') THEN operation_words
            WHEN word = 'UPDATE' THEN '{(,OR,the end}'
            WHEN word IN ('(', ',') THEN '{a column}'
            WHEN word = 'a column' THEN '{",",)}'
            ELSE '{OR,the end}'
        END;
    END LOOP;
END
$$;
