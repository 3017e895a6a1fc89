-- Gives a query, as _query_of printed it before a migration, the names that its tables and columns have now.
--
-- Nothing that PostgreSQL would keep up to date can exist meanwhile, as it would also forbid the migration. The text is
-- regular, though: keywords are in capitals, a table is schema.name with an optional alias, and a column is alias.name.
-- Whatever this misses, such as a column in USING, keeps its old name and fails to compile.
CREATE OR REPLACE FUNCTION tidings._follow_renames(query text, own oid, names jsonb) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    clauses CONSTANT text[] :=
        '{SELECT,FROM,WHERE,GROUP,HAVING,WINDOW,ORDER,LIMIT,OFFSET,FETCH,UNION,INTERSECT,EXCEPT}';
    tokens text[];
    words text[];
    spaces text[];
    depths int[];
    pieces text[];
    -- The relations that each alias stands for, and the clause that is open at each depth.
    aliases jsonb := '{}';
    clause text[] := '{}';
    relation oid;
    alias text;
    schema_now text;
    name_now text;
    renamed text[];
BEGIN
    SELECT array_agg(token), array_agg(CASE WHEN kind = 'quoted' OR token = name THEN name END), array_agg(space),
        array_agg(depth + 1)
    INTO tokens, words, spaces, depths FROM tidings._tokens(query);
    pieces := tokens;

    FOR i IN 2 .. cardinality(tokens) - 2 LOOP
        CONTINUE WHEN tokens[i + 1] <> '.' OR (tokens[i + 3] = '(' AND tokens[i - 1] <> 'INTO');
        SELECT key INTO relation FROM jsonb_each(names)
        WHERE value ->> 'schema' = words[i] AND value ->> 'name' = words[i + 2];
        CONTINUE WHEN NOT FOUND;
        alias := coalesce(CASE tokens[i + 3] WHEN 'AS' THEN words[i + 4] END, words[i + 3]);
        IF tokens[i - 1] <> '::' THEN
            aliases := aliases || jsonb_build_object(coalesce(alias, words[i + 2]),
                coalesce(aliases -> coalesce(alias, words[i + 2]), '[]') || to_jsonb(relation));
        END IF;
        SELECT relnamespace::regnamespace::text, quote_ident(relname) || CASE
            WHEN relname <> words[i + 2] AND alias IS NULL AND tokens[i - 1] <> '::' THEN ' AS ' || tokens[i + 2]
            ELSE ''
        END INTO schema_now, name_now FROM pg_class WHERE oid = relation;
        IF FOUND THEN
            pieces[i] := schema_now;
            pieces[i + 2] := name_now;
        END IF;
        words[i] := NULL;
    END LOOP;

    FOR i IN 1 .. cardinality(tokens) LOOP
        IF tokens[i] = ANY (clauses) AND tokens[i - 1] IS DISTINCT FROM 'DISTINCT' THEN
            clause[depths[i]] := tokens[i];
        ELSIF tokens[i] IN ('(', '[') THEN
            clause[depths[i] + 1] := NULL;
        END IF;
        CONTINUE WHEN tokens[i - 1] IS DISTINCT FROM '.' OR words[i] IS NULL OR tokens[i + 1] = '(';
        renamed := ARRAY(
            SELECT DISTINCT tidings._renamed_column(names, r::oid, words[i])
            FROM jsonb_array_elements_text(CASE WHEN tokens[i - 2] = ')' AND tokens[i - 3] IN ('$1', '$2', '$3')
                THEN jsonb_build_array(own) ELSE aliases -> words[i - 2] END) AS r
            WHERE names -> r -> 'columns' ? words[i]);
        IF cardinality(renamed) > 1 THEN
            RAISE SQLSTATE 'TD002' USING
                MESSAGE = format('cannot follow the renaming of %s.%s, which a rule uses for several tables',
                    tokens[i - 2], tokens[i]),
                HINT = 'Rename the column before tidings.suspend or after tidings.resume.';
        ELSIF renamed[1] <> words[i] THEN
            pieces[i] := quote_ident(renamed[1]);
            -- An item of a select list keeps its name, by which an outer query may know it.
            IF clause[depths[i]] = 'SELECT' AND coalesce(tokens[i + 1], ',') = ANY (clauses || '{",",)}') THEN
                pieces[i] := pieces[i] || ' AS ' || tokens[i];
            END IF;
        END IF;
    END LOOP;
    RETURN (SELECT string_agg(space || piece, '') FROM unnest(spaces, pieces) AS p (space, piece));
END
$$;
