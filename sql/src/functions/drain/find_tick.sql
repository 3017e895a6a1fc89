-- The last tick whose events all have numbers up to `sequence` and that was made by `made_by`; if there is none, the
-- oldest tick kept. Ids are dense and both columns rise with them, so bisection does the work of two more indexes.
CREATE OR REPLACE FUNCTION tidings._find_tick(sequence bigint, made_by timestamptz) RETURNS tidings._ticks
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    low bigint := (SELECT cleaned_tick FROM tidings._source);
    high bigint := (SELECT max(id) FROM tidings._ticks);
    middle bigint;
BEGIN
    WHILE low < high LOOP
        middle := (low + high + 1) / 2;
        IF (SELECT first + count - 1 <= sequence AND at <= made_by FROM tidings._ticks WHERE id = middle) THEN
            low := middle;
        ELSE
            high := middle - 1;
        END IF;
    END LOOP;
    RETURN (SELECT t FROM tidings._ticks AS t WHERE t.id = low);
END
$$;
