-- Whether a rule is compiled as the store has it, with nothing dropped since. It reads only the catalogs and the store.
CREATE OR REPLACE FUNCTION tidings._is_intact(rule tidings.rules) RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(bool_or(c.note = (SELECT tidings._fingerprint($1))), false)
        AND CASE
            WHEN $1.enabled THEN count(t.oid) = tidings._trigger_count($1)
            -- A rule that disabled itself keeps its triggers.
            ELSE count(t.oid) = 0 OR bool_or(tidings._counts_firings(c.function))
        END
    FROM tidings._compiled($1._author, $1._id) AS c
        LEFT JOIN pg_trigger AS t ON t.tgfoid = c.function AND t.tgparentid = 0
$$;
