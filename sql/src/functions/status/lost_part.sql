-- The first part of a rule whose query DROP ... CASCADE has taken, or NULL if it has them all.
CREATE OR REPLACE FUNCTION tidings._lost_part(rule tidings.rules) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT part
    FROM (
        SELECT 'event', format('ON %L %s', $1.relation, $1.event)
        UNION ALL SELECT part, note FROM tidings._written_queries($1)
    ) AS parts (part, note)
    WHERE note NOT IN (SELECT c.note FROM tidings._compiled($1._author, $1._id) AS c WHERE c.note IS NOT NULL)
    LIMIT 1
$$;
