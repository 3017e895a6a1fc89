-- How many insertions, deletions, replacements and swaps of neighbours turn one text into another.
-- PostgreSQL's own levenshtein is in an extension.
CREATE OR REPLACE FUNCTION tidings._edit_distance(a text, b text) RETURNS int
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- Rows of the usual table. Element j + 1 is the distance to the first j characters of b.
    earlier int[];
    previous int[] := ARRAY(SELECT generate_series(0, length(b)));
    latest int[];
BEGIN
    FOR i IN 1 .. length(a) LOOP
        latest := ARRAY[i];
        FOR j IN 1 .. length(b) LOOP
            latest[j + 1] := least(
                previous[j + 1] + 1,
                latest[j] + 1,
                previous[j] + (substr(a, i, 1) <> substr(b, j, 1))::int,
                CASE WHEN i > 1 AND j > 1 AND substr(a, i - 1, 2) = reverse(substr(b, j - 1, 2))
                    THEN earlier[j - 1] + 1 END);
        END LOOP;
        earlier := previous;
        previous := latest;
    END LOOP;
    RETURN previous[length(b) + 1];
END
$$;
