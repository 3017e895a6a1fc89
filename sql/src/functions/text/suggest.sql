-- "Did you mean ...?" for the known name nearest to a wrong one, or NULL if none is near.
CREATE OR REPLACE FUNCTION tidings._suggest(wrong text, known text[]) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('Did you mean %s?', candidate)
    FROM unnest(known) AS candidate,
        tidings._edit_distance(lower(btrim(left(wrong, 255), '"')), lower(btrim(candidate, '"'))) AS distance
    WHERE abs(length(candidate) - length(wrong)) <= 4 AND distance <= least(3, greatest(1, (length(wrong) + 1) / 3))
    ORDER BY distance, length(candidate), candidate COLLATE "C"
    LIMIT 1
$$;
