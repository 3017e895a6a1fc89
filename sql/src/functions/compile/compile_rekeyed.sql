-- Compiles the test of whether an update changed the key of a watched row. NULL if the watch has no key.
--
-- It runs for every updated row, so the function returned is one expression, which PL/pgSQL evaluates without a query.
-- The query beside it is what _compile keeps.
CREATE OR REPLACE FUNCTION tidings._compile_rekeyed(rule tidings.rules, relation regclass, kept jsonb)
RETURNS regprocedure
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name CONSTANT text := tidings._object_name(rule, 'rekeyed');
    key CONSTANT text[] := (SELECT t.key FROM tidings.notification_types AS t WHERE t.name = rule.name);
    note CONSTANT text := 'Key: ' || key::text;
    on_key tidings.rules := rule;
    query regprocedure;
    narrowed record;
BEGIN
    SELECT 'AFTER UPDATE (' || string_agg(quote_ident(c.name), ', ') || ')' INTO on_key.event
    FROM tidings._columns(relation) AS c WHERE c.name = ANY (key);
    IF on_key.event IS NULL AND kept ->> note IS NULL THEN
        RETURN NULL;
    END IF;
    query := tidings._create_query(rule, relation, 'key', 'boolean', 1,
        coalesce(kept ->> note, tidings._changed_query(on_key, relation)), '{}', note);
    narrowed := tidings._narrow(rule, relation, 'rekeyed', tidings._expression_of(query));
    EXECUTE format('CREATE FUNCTION %s(%s) RETURNS boolean IMMUTABLE RETURN %s', name, narrowed.parameters, narrowed.body);
    RETURN name::regproc;
END
$$;
