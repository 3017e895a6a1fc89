-- How many triggers a rule has while it is enabled, not counting their copies on partitions.
CREATE OR REPLACE FUNCTION tidings._trigger_count(rule tidings.rules) RETURNS int
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE
        WHEN $1.action IS NULL AND NOT EXISTS (SELECT FROM tidings.rule_notifications AS n WHERE n.rule = $1.name)
        THEN 0
        ELSE cardinality(e.operations) + (e.timing = 'AT COMMIT' AND 'TRUNCATE' = ANY (e.operations))::int
    END
    FROM tidings._parse_event($1) AS e
$$;
