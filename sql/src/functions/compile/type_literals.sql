-- Gives each bare literal in a source's select list the type of its attribute, as INSERT ... SELECT would. Analysed on
-- its own, the source made NULL and '2005-01-14' text, which cannot be assigned to a date.
CREATE OR REPLACE FUNCTION tidings._type_literals(source text, attributes jsonb) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    literal record;
BEGIN
    FOR literal IN
        SELECT s.start + length(m[1]) AS start, wanted AS type
        FROM tidings._select_list(source) AS s,
            regexp_matches(s.item, '^((?:NULL|''(?:[^'']|'''')*'')::)text(?: AS .*)?$') AS m,
            CAST(attributes -> s.place - 1 ->> 'type' AS regtype) AS wanted
        WHERE (SELECT typcategory FROM pg_type WHERE oid = wanted) <> 'S'
        ORDER BY s.start DESC
    LOOP
        source := overlay(source PLACING format_type(literal.type, -1) FROM literal.start FOR length('text'));
    END LOOP;
    RETURN source;
END
$$;
