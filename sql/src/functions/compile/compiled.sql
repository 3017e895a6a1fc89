-- The functions compiled from one rule, or from all of an author's if the rule is NULL: each with its comment, and with
-- the table whose rows it takes.
--
-- The names' prefix is written as a range, in which ` follows _, so that the catalog's index is used. A scan would make
-- each rule cost as much as all the others.
CREATE OR REPLACE FUNCTION tidings._compiled(author int, rule_id int)
RETURNS TABLE (function regprocedure, note text, relation regclass, is_query boolean, writes boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT p.oid, obj_description(p.oid, 'pg_proc'), (SELECT typrelid FROM pg_type WHERE oid = p.proargtypes[0]),
        p.proretset, p.prosecdef
    FROM pg_proc AS p
    WHERE p.pronamespace = (SELECT to_regnamespace(schema) FROM tidings._authors WHERE id = author)
        AND p.proname >= concat('r', rule_id || '_')::name
        AND p.proname < coalesce('r' || rule_id || '`', 's')::name
$$;
