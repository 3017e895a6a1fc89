-- Records an error that a rule skipped, in the next of the rule's slots. It never waits and never fails the writer.
--
-- Appending and trimming would leave a dead row for every error of a bulk load, and an upsert would wait for the last
-- writer of the slot. Instead a transaction writes each slot at most once, and passes over one that is locked.
-- Reading by key alone keeps SERIALIZABLE writers from conflicting here.
CREATE OR REPLACE FUNCTION tidings._record_error(id int, turns regclass, operation text, state text, message text)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = on SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    -- An old snapshot keeps overwritten rows on disk. Past this size, each slot is written every ten minutes at most.
    is_bloated CONSTANT boolean := pg_relation_size('tidings._rule_errors') > 64 * 1024 * 1024;
    turn int;
BEGIN
    FOR attempt IN 1 .. 3 LOOP
        turn := nextval(turns);
        BEGIN
            PERFORM FROM tidings._rule_errors AS e
            WHERE e.rule_id = id AND e.slot = turn AND e.xid IS DISTINCT FROM pg_current_xact_id()
                AND (NOT is_bloated OR e.at IS NULL OR e.at < clock_timestamp() - interval '10 minutes')
            FOR UPDATE SKIP LOCKED;
            CONTINUE WHEN NOT FOUND;
            UPDATE tidings._rule_errors AS e
            SET xid = pg_current_xact_id(), at = clock_timestamp(), writer = session_user,
                operation = _record_error.operation, sqlstate = state, message = left(_record_error.message, 500)
            WHERE e.rule_id = id AND e.slot = turn;
            RETURN;
        EXCEPTION WHEN serialization_failure THEN
            CONTINUE;
        END;
    END LOOP;
END
$$;
