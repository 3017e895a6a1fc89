-- Has PostgreSQL analyse a query on a changed row, in a function that is rolled back. Gives either the query as
-- _query_of prints it, with the types of its columns, or PostgreSQL's error.
--
-- The table is in scope around the query, so a bare column is the changed row's only if the query has none of that
-- name. An action is a statement, which has no bare columns and no types.
CREATE OR REPLACE FUNCTION tidings._analyse(
    relation regclass, written text, path name[], is_action boolean DEFAULT false,
    OUT query text, OUT types oid[], OUT state text, OUT problem text, OUT hint text
)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC' SET DateStyle = 'ISO, MDY' AS $$
DECLARE
    scratch CONSTANT text := format('%I.tidings_scratch', (tidings._acting_author()).schema);
BEGIN
    PERFORM tidings._execute(format(
        CASE WHEN is_action
            THEN 'CREATE FUNCTION %s(%s) RETURNS void BEGIN ATOMIC %s; END'
            ELSE 'CREATE FUNCTION %s(%s) RETURNS boolean BEGIN ATOMIC'
                ' SELECT EXISTS (WITH query AS (%s) SELECT) FROM %s AS tidings_row; END'
        END,
        scratch, tidings._parameters(relation), written, relation), path);
    query := tidings._query_of(scratch::regproc);
    types := CASE WHEN NOT is_action THEN tidings._query_types(scratch::regproc) END;
    RAISE SQLSTATE 'TD000';
EXCEPTION
    WHEN SQLSTATE 'TD000' THEN
        RETURN;
    WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported OR invalid_schema_name
        OR program_limit_exceeded THEN
        GET STACKED DIAGNOSTICS state = RETURNED_SQLSTATE, problem = MESSAGE_TEXT, hint = PG_EXCEPTION_HINT;
END
$$;
