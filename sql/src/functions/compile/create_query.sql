-- Makes one of a rule's queries into a function whose rows have the given type; the columns are cast as in an
-- assignment.
--
-- It returns a set, is STABLE and has no settings, so that the planner inlines it and a call costs nothing.
CREATE OR REPLACE FUNCTION tidings._create_query(
    rule tidings.rules, relation regclass, suffix text, row_type text, width int, query text, path name[], note text
) RETURNS regprocedure
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name CONSTANT text := tidings._object_name(rule, suffix);
    columns CONSTANT text := (SELECT string_agg('c' || n, ', ') FROM generate_series(1, width) AS n);
    narrowed record;
BEGIN
    -- A bare column gives its name to a result without an AS. Printing the query once more adds that, before the
    -- column gets another name.
    IF query LIKE '%$3%' THEN
        query := coalesce((tidings._analyse(relation, query, path)).query, query);
    END IF;
    narrowed := tidings._narrow(rule, relation, suffix, query);
    PERFORM tidings._execute(format(
        'CREATE FUNCTION %s(%s) RETURNS SETOF %s STABLE ROWS 1 BEGIN ATOMIC'
        ' WITH query (%s) AS (%s) SELECT %4$s FROM query; END',
        name, narrowed.parameters, row_type, columns, narrowed.body), path);
    EXECUTE format('COMMENT ON FUNCTION %s IS %L', name, note);
    RETURN name::regproc;
END
$$;
