-- The PL/pgSQL that calls a compiled function. The arguments are those for OLD, NEW, a bare column's row and TG_OP.
--
-- When the function is inlined, the planner takes ROW(...) apart again, so no row is built.
CREATE OR REPLACE FUNCTION tidings._call(rule tidings.rules, function regprocedure, arguments text[], renamed boolean)
RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    holder CONSTANT regprocedure := tidings._fields_of(function);
    no_row CONSTANT text := tidings._object_name(rule, 'no_row') || '()';
    columns text;
BEGIN
    SELECT string_agg(format(
        CASE arguments[substr(field, 3, 1)::int]
            -- A bare NULL would be checked against a domain's NOT NULL.
            WHEN 'NULL' THEN '(%2$s).%1$s'
            WHEN 'OLD' THEN 'OLD.%s'
            WHEN 'NEW' THEN 'NEW.%s'
            ELSE 'CASE WHEN TG_OP OPERATOR(pg_catalog.=) ''DELETE'' THEN OLD.%1$s ELSE NEW.%1$s END'
        END, substr(field, 6), no_row), ', ' ORDER BY place)
    INTO columns FROM unnest(tidings._field_list(holder)) WITH ORDINALITY AS f (field, place);

    RETURN format('%s(%s, %s)', function::regproc, array_to_string(arguments, ', '), CASE
        WHEN columns IS NULL THEN 'NULL'
        WHEN renamed THEN format('tidings._find_fields(%L, %s, NULL::%s)', holder,
            CASE arguments[1:3] WHEN ARRAY['NULL', 'NULL', 'NULL'] THEN no_row || ', NULL, NULL'
                ELSE array_to_string(arguments[1:3], ', ') END,
            holder::regproc)
        ELSE format('ROW(%s)::%s', columns, holder::regproc)
    END);
END
$$;
