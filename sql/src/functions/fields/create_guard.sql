-- Makes the function that tells whether the columns that a rule reads still have the names that they have now.
--
-- PL/pgSQL can take a column from a row only by its name. The comparison is made once, when the call is planned. The
-- table's OID stays in the plan, which makes PostgreSQL plan it again whenever the table is altered: the argument is
-- always NULL, but the planner must not know that.
CREATE OR REPLACE FUNCTION tidings._create_guard(rule tidings.rules, relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tests text;
BEGIN
    SELECT string_agg(format('tidings._field_list(%L::regprocedure) = %L AND ', holder, tidings._field_list(holder)), '')
    INTO tests
    FROM tidings._compiled(rule._author, rule._id) AS c, tidings._fields_of(c.function) AS holder
    WHERE tidings._field_list(holder) <> '{}';
    EXECUTE format('CREATE FUNCTION %s(regclass) RETURNS boolean STABLE RETURN %s$1 IS DISTINCT FROM %L::regclass',
        tidings._object_name(rule, 'unrenamed'), tests, relation);
END
$$;
