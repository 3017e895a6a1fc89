-- Checks a condition, a source or an action as a user wrote it, and gives what _analyse gives.
--
-- Errors: TD002, with the place in the text.
CREATE OR REPLACE FUNCTION tidings._resolve(
    rule tidings.rules, relation regclass, part text, written text, path name[], OUT query text, OUT types oid[]
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    body CONSTANT text := tidings._enclosable('rule', rule.name, part, written);
    operations CONSTANT text[] := (tidings._parse_event(rule)).operations;
    is_action CONSTANT boolean := part = 'action';
    opening record;
    prefix text := '';
    analysis record;
    culprit record;
BEGIN
    SELECT start, token, lower(token) IN ('select', 'with', 'values', 'table') AS is_query INTO opening
    FROM tidings._tokens(body) WHERE token <> '(' OR part = 'condition' LIMIT 1;
    IF part = 'condition' AND NOT opening.is_query THEN
        prefix := 'SELECT (';
    ELSIF is_action THEN
        IF (opening.is_query OR lower(opening.token) IN ('insert', 'update', 'delete', 'merge')) IS NOT TRUE THEN
            PERFORM tidings._refuse('rule', rule.name, 'the action is not a SELECT, INSERT, UPDATE, DELETE or MERGE',
                'Put any other statement in a function, and call that, as in SELECT reorder(NEW.id).',
                part, written, coalesce(opening.start, 1), length(opening.token));
        END IF;
    ELSIF opening.is_query IS NOT TRUE THEN
        PERFORM tidings._refuse('rule', rule.name, 'the source is not a SELECT',
            coalesce(tidings._suggest(opening.token, '{SELECT}'), 'A source reads like SELECT NEW.id, NEW.total.'),
            part, written, coalesce(opening.start, 1), length(opening.token));
    END IF;

    analysis := tidings._analyse(
        relation, prefix || body || CASE prefix WHEN '' THEN '' ELSE ')' END, path, is_action);
    IF analysis.state IS NOT NULL THEN
        culprit := tidings._find_culprit(
            relation, prefix, body, path, is_action, analysis.state, analysis.problem, analysis.hint);
        PERFORM tidings._refuse('rule', rule.name, culprit.problem, culprit.hint,
            part, written, culprit.start, culprit.width);
    END IF;
    query := analysis.query;
    types := analysis.types;

    PERFORM tidings._refuse('rule', rule.name, format('%s has no %s row', operations[1], absent.row_name),
        format('Did you mean %s?', absent.other), part, written,
        (SELECT min(start) FROM tidings._tokens(body) WHERE name = lower(absent.row_name)), 3)
    FROM (VALUES ('INSERT', '$1', 'OLD', 'NEW'), ('DELETE', '$2', 'NEW', 'OLD'))
        AS absent (operation, parameter, row_name, other)
    WHERE operations = ARRAY[absent.operation] AND absent.parameter IN (SELECT token FROM tidings._tokens(query));
    IF operations = '{TRUNCATE}' AND EXISTS (SELECT FROM tidings._tokens(query) WHERE token IN ('$1', '$2', '$3')) THEN
        PERFORM tidings._refuse('rule', rule.name, 'TRUNCATE has no row',
            'Leave out OLD, NEW and bare columns. A BEFORE TRUNCATE rule can still select from the table.',
            part, written, 1, length(written));
    END IF;
END
$$;
