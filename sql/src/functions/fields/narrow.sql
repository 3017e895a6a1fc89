-- Rewrites SQL on the changed row to read a composite of just the columns that it names. Gives that SQL, and the
-- parameters of a function that can hold it.
--
-- PostgreSQL refuses ADD COLUMN ... DEFAULT, and retyping any column, while a stored expression uses a parameter of the
-- table's row type. So only SQL that uses a whole row still does. Two objects share the name r<id>_<rule>_<suffix>_fields:
--   the composite type, whose attributes are c1, c2, ...
--   a function, never called, that selects those columns in order. It follows renames, and makes PostgreSQL refuse to
--   drop or retype them.
CREATE OR REPLACE FUNCTION tidings._narrow(
    rule tidings.rules, relation regclass, suffix text, INOUT body text, OUT parameters text
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fields CONSTANT text := tidings._object_name(rule, suffix || '_fields');
    declared text;
    selected text;
BEGIN
    WITH tokens AS (
        SELECT t.*, CASE
            WHEN lag(t.token, 4) OVER w = '(' AND lag(t.token, 2) OVER w = ')' AND lag(t.token) OVER w = '.'
            THEN array_position('{$1,$2,$3}', lag(t.token, 3) OVER w)
        END AS of_row
        FROM tidings._tokens(body) AS t WINDOW w AS (ORDER BY t.place)
    ), marked AS (
        SELECT t.*, a.attname, a.atttypid, a.atttypmod, a.attcollation, CASE WHEN a.attnum IS NOT NULL
            THEN dense_rank() OVER (PARTITION BY a.attnum IS NULL ORDER BY t.of_row, a.attnum) END AS number
        FROM tokens AS t LEFT JOIN pg_attribute AS a
            ON t.of_row IS NOT NULL AND a.attrelid = relation AND a.attname = t.name AND a.attnum > 0
    )
    SELECT
        (SELECT string_agg(r.piece, '' ORDER BY r.place) FROM (
            SELECT m.place, m.space || CASE
                WHEN m.number IS NOT NULL THEN 'c' || m.number
                WHEN lead(m.number, 3) OVER (ORDER BY m.place) IS NOT NULL THEN '$5'
                ELSE m.token
            END AS piece FROM marked AS m) AS r),
        string_agg(format('c%s %s', f.number, format_type(f.atttypid, f.atttypmod))
            || coalesce(' COLLATE ' || nullif(f.attcollation, 0)::regcollation, ''), ', ' ORDER BY f.number),
        string_agg(format('tidings_%s.%I', f.of_row, f.attname), ', ' ORDER BY f.number)
    INTO body, declared, selected
    FROM (SELECT DISTINCT number, of_row, attname, atttypid, atttypmod, attcollation FROM marked WHERE number > 0) AS f;

    EXECUTE format('CREATE TYPE %s AS (%s)', fields, declared);
    EXECUTE format('CREATE FUNCTION %s() RETURNS void BEGIN ATOMIC'
        ' SELECT %s FROM %s AS tidings_1, %3$s AS tidings_2, %3$s AS tidings_3; END', fields, selected, relation);
    PERFORM tidings._check_columns(rule, relation, fields::regproc);
    -- The last parameter only makes CASCADE take the function along with its columns.
    parameters := format('%s, tidings_fields %s, columns regprocedure DEFAULT %L',
        tidings._parameters(relation), fields, fields || '()');
END
$$;
