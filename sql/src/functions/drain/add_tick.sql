-- Numbers `count` rows after those of the tick `previous`. An empty tick keeps the mark, which names the last event.
--
-- Errors: unique_violation if another adapter has made this tick.
CREATE OR REPLACE FUNCTION tidings._add_tick(
    previous tidings._ticks, snapshot pg_snapshot, last_serial bigint, count bigint)
RETURNS tidings._ticks
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tick tidings._ticks := previous;
BEGIN
    tick.id := previous.id + 1;
    tick.first := previous.first + previous.count;
    tick.count := count;
    IF count > 0 THEN
        tick.mark := uuid_hash_extended(gen_random_uuid(), 0);
    END IF;
    tick.snapshot := snapshot;
    tick.last_serial := last_serial;
    tick.at := clock_timestamp();
    tick.slot := previous.next_slot;
    tick.next_slot := pg_sequence_last_value('tidings._slot');
    INSERT INTO tidings._ticks VALUES (tick.*);
    RETURN tick;
END
$$;
