-- Empties the tables of the ring whose rows were all sealed more than `grace` ago and are acknowledged, then moves
-- writers on to an empty one. It writes nothing once the ring is empty.
--
-- DELETE would leave dead rows that no vacuum can remove while an old transaction is open. TRUNCATE leaves none, but it
-- also takes rows that it cannot see, so a table is examined again, by a fresh statement, once it is locked.
--
-- Locks: ACCESS EXCLUSIVE on each table that it empties, without waiting. A table in use is left for the next call.
-- Errors: invalid_transaction_state unless at READ COMMITTED; lock_not_available while the store is being altered.
CREATE OR REPLACE FUNCTION tidings._clean(grace interval) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '10ms'
SET enable_seqscan = off SET jit = off AS $$
DECLARE
    filling int := pg_sequence_last_value('tidings._slot');
    others int[] := ARRAY[(filling + 1) % 3, (filling + 2) % 3];
    latest tidings._ticks := (SELECT t FROM tidings._ticks AS t ORDER BY t.id DESC LIMIT 1);
    horizon tidings._ticks := tidings._find_tick(latest.acknowledged, clock_timestamp() - grace);
    other int;
    outbox regclass;
    ticks regclass;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE invalid_transaction_state USING MESSAGE = 'the outbox can only be cleaned at READ COMMITTED';
    END IF;

    FOREACH other IN ARRAY others LOOP
        outbox := 'tidings._outbox_' || other;
        ticks := 'tidings._ticks_' || other;
        BEGIN
            IF pg_relation_size(outbox) > 0 AND horizon.settled_serial = latest.settled_serial
               AND NOT tidings._holds_unsealed(outbox, horizon) THEN
                EXECUTE format('LOCK %s NOWAIT', outbox);
                IF tidings._holds_unsealed(outbox, horizon) THEN
                    -- Rolls the block back, which gives up the lock.
                    RAISE lock_not_available;
                END IF;
                EXECUTE format('TRUNCATE %s', outbox);
                UPDATE tidings._ticks SET cleaned_tick = horizon.id WHERE id = latest.id;
            END IF;
        EXCEPTION WHEN lock_not_available THEN
            NULL;
        END;
        BEGIN
            IF pg_relation_size(ticks) > 0
               AND NOT EXISTS (SELECT FROM tidings._ticks WHERE slot = other AND id >= horizon.id) THEN
                EXECUTE format('LOCK %1$s NOWAIT; TRUNCATE %1$s', ticks);
                UPDATE tidings._ticks SET cleaned_tick = horizon.id WHERE id = latest.id;
            END IF;
        EXCEPTION WHEN lock_not_available THEN
            NULL;
        END;
    END LOOP;

    -- Each table takes half a grace period of rows, so the ring holds about one and a half.
    IF pg_relation_size('tidings._outbox_' || filling) > 0
       AND clock_timestamp() - latest.rotated_at NOT BETWEEN '0' AND grace / 2 THEN
        FOREACH other IN ARRAY others LOOP
            -- Writers would wait for this transaction at a table that it has just emptied, so that one waits its turn.
            -- A table of ticks expires after its outbox, and would never be emptied if it were used again first.
            CONTINUE WHEN pg_current_xact_id_if_assigned() IS NOT NULL
                OR pg_relation_size('tidings._outbox_' || other) + pg_relation_size('tidings._ticks_' || other) > 0;
            UPDATE tidings._ticks SET rotated_at = clock_timestamp() WHERE id = latest.id;
            PERFORM setval('tidings._slot', other);
            EXIT;
        END LOOP;
    END IF;
END
$$;
COMMENT ON FUNCTION tidings._clean IS 'Called by the adapter';
