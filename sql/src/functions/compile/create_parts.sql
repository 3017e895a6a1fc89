-- Makes the function that depends on all of a rule's queries and on the data types of its attributes.
--
-- PL/pgSQL records no dependencies, so DROP ... CASCADE would take a query and leave a trigger that fails every write.
-- Each trigger names this function in its WHEN, and so goes too. One name keeps WHEN short, which matters because
-- PostgreSQL reads it again for every statement.
CREATE OR REPLACE FUNCTION tidings._create_parts(rule tidings.rules) RETURNS regprocedure
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name CONSTANT text := tidings._object_name(rule, 'parts');
    parts text;
BEGIN
    SELECT string_agg(part, ', ') INTO parts
    FROM (
        SELECT format('%L::regprocedure', c.function) FROM tidings._compiled(rule._author, rule._id) AS c
        UNION
        SELECT format('%L::regtype', a::regtype)
        FROM tidings._compiled(rule._author, rule._id) AS c, unnest(tidings._event_types(c.function)) AS a
    ) AS p (part);
    EXECUTE format('CREATE FUNCTION %s() RETURNS oid[] RETURN ARRAY[%s]::oid[]', name, parts);
    EXECUTE format('COMMENT ON FUNCTION %s IS %L', name, tidings._fingerprint(rule));
    RETURN name::regproc;
END
$$;
