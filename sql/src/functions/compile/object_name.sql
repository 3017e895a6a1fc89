-- The qualified name of an object compiled from a rule. It holds the rule's name, so that PostgreSQL names the rule
-- when it refuses to drop something that the rule uses.
CREATE OR REPLACE FUNCTION tidings._object_name(rule tidings.rules, suffix text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('%I.%I', schema, tidings._shorten(format('r%s_%s', $1._id, $1.name), coalesce('_' || suffix, '')))
    FROM tidings._authors WHERE id = $1._author
$$;
