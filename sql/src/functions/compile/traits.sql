-- What a compiled query does, read from its parse tree. Whatever is not known to be harmless counts as not.
--
-- built_in:   it runs no code of a user's: no function, view, policy or domain check
-- invariable: it is built in, and no setting changes its result
-- row_local:  it reads nothing but the changed row
-- expression: the query as one expression, if it is all of these and has no clauses
CREATE OR REPLACE FUNCTION tidings._traits(
    function oid, OUT built_in boolean, OUT invariable boolean, OUT row_local boolean, OUT expression text
)
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    expression_nodes CONSTANT text[] := '{ALIAS,ARRAYCOERCEEXPR,ARRAYEXPR,BOOLEANTEST,BOOLEXPR,CASEEXPR,CASETESTEXPR,
        CASEWHEN,CASE,WHEN,COALESCE,COALESCEEXPR,COLLATE,COLLATEEXPR,COMMONTABLEEXPR,CONST,DISTINCTEXPR,FIELDSELECT,
        FROMEXPR,FUNCEXPR,MINMAX,MINMAXEXPR,NULLIFEXPR,NULLTEST,OPEXPR,PARAM,QUERY,RANGETBLENTRY,RANGETBLREF,RTE,
        RELABELTYPE,ROW,ROWEXPR,SCALARARRAYOPEXPR,SUBSCRIPTINGREF,TARGETENTRY,VAR}';
    query_nodes CONSTANT text[] :=
        '{AGGREF,JOINEXPR,RANGETBLFUNCTION,RTEPERMISSIONINFO,SETOPERATIONSTMT,SORTGROUPCLAUSE,SUBLINK}';
    -- Not immutable, yet the same for every writer.
    steady CONSTANT name[] := '{now,transaction_timestamp,statement_timestamp,clock_timestamp,random,gen_random_uuid}';
    tree CONSTANT text := (SELECT prosqlbody FROM pg_proc WHERE oid = function);
    nodes CONSTANT text[] := ARRAY(SELECT m[1] FROM regexp_matches(tree, '[{]([A-Z_]+)', 'g') AS m);
    query text;
BEGIN
    -- PostgreSQL numbers its own objects below 16384.
    SELECT coalesce(bool_and(p.oid < 16384), true), coalesce(bool_and(p.provolatile = 'i' OR p.proname = ANY (steady)), true)
    INTO built_in, invariable
    FROM regexp_matches(tree, ' :(?:funcid|opfuncid|aggfnoid|winfnoid) ([0-9]+)', 'g') AS m
        JOIN pg_proc AS p ON p.oid = m[1]::oid;

    SELECT count(*) = 0, built_in AND coalesce(bool_and(c.relkind IN ('r', 'p', 'm') AND NOT c.relrowsecurity), true)
    INTO row_local, built_in
    FROM regexp_matches(tree, ' :relid ([0-9]+)', 'g') AS m JOIN pg_class AS c ON c.oid = m[1]::oid;

    built_in := built_in AND 'COERCETODOMAIN' <> ALL (nodes);
    invariable := invariable AND built_in AND nodes <@ (expression_nodes || query_nodes);
    row_local := row_local AND built_in;

    IF invariable AND nodes <@ expression_nodes AND cardinality(array_positions(nodes, 'QUERY')) = 2
        AND tree NOT LIKE '% :hasTargetSRFs true%' THEN
        query := tidings._query_of(function);
        SELECT left(s.item, coalesce(
            (SELECT start - 2 FROM tidings._tokens(s.item) WHERE token = 'AS' AND depth = 0), length(s.item)))
        INTO expression
        FROM tidings._select_list(query) AS s
        WHERE query = 'SELECT ' || s.item;
    END IF;
END
$$;
