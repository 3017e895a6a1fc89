-- Where to go on after the event numbered `wanted`: the nearest number that the kept ticks reach, the mark of the tick
-- that gave it out, the last tick that lies wholly at or before it, and a time by which it was sealed.
CREATE OR REPLACE FUNCTION tidings._locate(
    wanted bigint, OUT sequence bigint, OUT mark bigint, OUT after_tick bigint, OUT sealed_at timestamptz)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    whole tidings._ticks := tidings._find_tick(wanted, 'infinity');
    part tidings._ticks := (SELECT t FROM tidings._ticks AS t WHERE t.id = whole.id + 1);
BEGIN
    after_tick := whole.id;
    IF wanted >= part.first THEN
        sequence := wanted;
        mark := part.mark;
        sealed_at := part.at;
    ELSE
        sequence := whole.first + whole.count - 1;
        mark := whole.mark;
        sealed_at := whole.at;
    END IF;
END
$$;
COMMENT ON FUNCTION tidings._locate IS 'Called by the adapter';
