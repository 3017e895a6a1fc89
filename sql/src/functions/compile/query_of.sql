-- The query in a function made by _analyse, _create_query or _compile_action, with today's names for all that it uses.
-- OLD is $1, NEW is $2, a bare column is a field of $3, and TG_OP is $4.
CREATE OR REPLACE FUNCTION tidings._query_of(function oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on
SET quote_all_identifiers = off SET DateStyle = 'ISO, MDY' SET IntervalStyle = postgres
SET extra_float_digits = 1 AS $$
DECLARE
    own_name CONSTANT text := (SELECT proname FROM pg_proc WHERE oid = function);
    is_action CONSTANT boolean := (SELECT prorettype = 'void'::regtype FROM pg_proc WHERE oid = function);
    fields CONSTANT text[] := tidings._field_list(tidings._fields_of(function));
    pieces text[] := '{}';
    -- The depth of the parentheses in WITH query AS (...), once they have been reached.
    outside int;
    resume_at int := 0;
    t record;
BEGIN
    FOR t IN
        SELECT *, lag(token) OVER w AS previous, lead(token) OVER w = '.' AND lag(token) OVER w <> '.' AS qualifies,
            array_position('{old,new,this,tg_op}', lead(name, 2) OVER w) AS parameter,
            lag(token) OVER w = '(' AND lead(token) OVER w = ')' AND lead(token, 2) OVER w = '.' AS has_field,
            lead(name, 2) OVER w = 'tidings_fields' AS qualifies_fields, lead(name, 3) OVER w AS attribute
        FROM tidings._tokens(pg_get_function_sqlbody(function))
        WINDOW w AS (ORDER BY place)
    LOOP
        IF outside IS NULL THEN
            outside := CASE
                WHEN is_action AND t.token = 'ATOMIC' THEN -1
                WHEN t.previous = 'AS' THEN t.depth
            END;
        ELSIF t.depth = outside OR t.token = ';' THEN
            EXIT;
        ELSIF t.qualifies_fields AND t.name = own_name THEN
            resume_at := t.place + 2;
        ELSIF t.name = 'tidings_fields' AND t.previous IN ('(', '.') AND fields IS NOT NULL THEN
            -- The opening parenthesis is there already.
            pieces := pieces || substr(fields[substr(t.attribute, 2)::int], 2);
            resume_at := t.place + 4;
        ELSIF is_action AND t.has_field AND t.name IN ('old', 'new') THEN
            -- In a statement without a table, parameters are printed without the function's name.
            pieces := pieces || (t.space || '$' || array_position('{old,new}', t.name));
        ELSIF t.qualifies AND t.name = own_name AND t.parameter IS NOT NULL THEN
            pieces := pieces || (t.space || '$' || t.parameter);
            resume_at := t.place + 3;
        ELSIF t.qualifies AND t.name = 'tidings_row' THEN
            pieces := pieces || (t.space || '($3)');
        ELSIF t.place >= resume_at THEN
            pieces := pieces || (t.space || t.token);
        END IF;
    END LOOP;
    RETURN ltrim(array_to_string(pieces, ''), E' \n');
END
$$;
