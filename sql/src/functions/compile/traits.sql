-- What a compiled query does, read from its parse tree. Whatever is not known to be harmless counts as not.
--
-- built_in:   it runs no code of a user's: no function, view, policy or domain check
-- invariable: it is built in, and no setting changes its result
-- localised:  it may call a function that follows the locale or the text search configuration
-- row_local:  it reads nothing but the changed row
-- expression: the query as one expression, if it is invariable, row-local and without clauses
CREATE OR REPLACE FUNCTION tidings._traits(
    function oid,
    OUT built_in boolean, OUT invariable boolean, OUT localised boolean, OUT row_local boolean, OUT expression text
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
BEGIN
    -- PostgreSQL numbers its own objects below 16384.
    SELECT bool_and(p.oid < 16384) IS NOT FALSE,
        bool_and(p.provolatile = 'i' OR p.proname = ANY (steady)) IS NOT FALSE,
        bool_or(p.provolatile <> 'i' AND p.proname ~ '^to_(char|number|date|timestamp)$|ts_|tsquery|tsvector') IS TRUE
    INTO built_in, invariable, localised
    FROM regexp_matches(tree, ' :(?:funcid|opfuncid|aggfnoid|winfnoid) ([0-9]+)', 'g') AS m
        JOIN pg_proc AS p ON p.oid = m[1]::oid;

    SELECT count(*) = 0, built_in AND coalesce(bool_and(c.relkind IN ('r', 'p', 'm') AND NOT c.relrowsecurity), true)
    INTO row_local, built_in
    FROM regexp_matches(tree, ' :relid ([0-9]+)', 'g') AS m JOIN pg_class AS c ON c.oid = m[1]::oid;

    built_in := built_in AND 'COERCETODOMAIN' <> ALL (nodes);
    invariable := invariable AND built_in AND nodes <@ (expression_nodes || query_nodes);
    localised := localised OR NOT built_in;
    row_local := row_local AND built_in;

    IF invariable AND nodes <@ expression_nodes AND cardinality(array_positions(nodes, 'QUERY')) = 2
        AND tree NOT LIKE '% :hasTargetSRFs true%' THEN
        expression := tidings._expression_of(function);
    END IF;
END
$$;
