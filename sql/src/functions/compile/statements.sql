-- The PL/pgSQL of a rule's function: one firing, then the given RETURN.
CREATE OR REPLACE FUNCTION tidings._statements(rule tidings.rules, plan tidings._plan, finish text) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE WHEN usual = renamed THEN usual ELSE
        format('IF %s(unknown) THEN', tidings._object_name(rule, 'unrenamed')) || tidings._indent(usual)
            || 'ELSE'::text || tidings._indent(renamed) || 'END IF;'::text
    END || finish
    FROM tidings._firing(rule, plan, false) AS usual, tidings._firing(rule, plan, true) AS renamed
$$;
