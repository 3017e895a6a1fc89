-- The PL/pgSQL that tests the given conditions and writes the events of each source to the outbox.
--
-- It spells out one INSERT for each table of the ring: a static statement keeps its plan, and locks only its own table.
CREATE OR REPLACE FUNCTION tidings._statements(
    operations text[], condition regproc, sources regprocedure[], versions int[], finish text
) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    arguments CONSTANT text := format('(OLD, NEW, %s, TG_OP)', CASE
        WHEN operations = '{DELETE}' THEN 'OLD'
        WHEN 'DELETE' = ANY (operations) THEN 'coalesce(NEW, OLD)'
        ELSE 'NEW'
    END);
    lines text[];
BEGIN
    IF condition IS NOT NULL THEN
        lines := ARRAY[
            format('IF NOT EXISTS (SELECT FROM %s%s AS c (holds) WHERE c.holds) THEN', condition, arguments),
            '    ' || finish,
            'END IF;'];
    END IF;
    lines := lines || 'CASE pg_catalog.pg_sequence_last_value(''tidings._slot'')'::text;
    FOR slot IN 0 .. 2 LOOP
        lines := lines || format('WHEN %s THEN', slot);
        FOR n IN 1 .. cardinality(sources) LOOP
            lines := lines || ARRAY[
                format('    INSERT INTO tidings._outbox_%s (version, data)', slot),
                format('    SELECT %s, pg_catalog.to_json(event.*)', versions[n]),
                format('    FROM %s%s AS event;', sources[n]::regproc, arguments)];
        END LOOP;
    END LOOP;
    RETURN '    ' || array_to_string(lines || ARRAY['END CASE;', finish], E'\n    ');
END
$$;
