-- Publishes every insert, update, delete and truncation of a table, as a type keyed by its primary key. A table has one
-- watch, which a second call redefines.
--
-- It has no search_path of its own, since the table's name is the caller's.
-- Locks: as _compile; none on the table if its columns and the arguments are those of the last call.
CREATE OR REPLACE FUNCTION tidings.watch(
    relation text, type text DEFAULT NULL, columns text[] DEFAULT NULL, old boolean DEFAULT false,
    key text[] DEFAULT NULL, enabled boolean DEFAULT NULL, priority int DEFAULT 0,
    active_during tstzrange DEFAULT NULL, action text DEFAULT NULL, action_timing text DEFAULT 'before',
    on_error text DEFAULT 'abort', on_replica boolean DEFAULT false, publishes text DEFAULT NULL,
    extends text DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    wanted tidings.rules;
    detail text;
    hint text;
BEGIN
    wanted.name := type;
    wanted.relation := relation;
    wanted.enabled := enabled;
    wanted.priority := priority;
    wanted.active_during := active_during;
    wanted.action := action;
    wanted.action_timing := action_timing;
    wanted.on_error := on_error;
    wanted.on_replica := on_replica;
    PERFORM tidings._define_watch(wanted, columns, old, key, extends, publishes, pg_catalog.current_schemas(false));
EXCEPTION WHEN SQLSTATE 'TD000' OR insufficient_privilege THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    hint := tidings._restate(SQLSTATE, SQLERRM, detail, hint);
END
$$;
