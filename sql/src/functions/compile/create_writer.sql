-- Makes a PL/pgSQL function that runs with the rights of the rule's owner.
CREATE OR REPLACE FUNCTION tidings._create_writer(name text, signature text, settings text, statements text[])
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(E'CREATE FUNCTION %s%s\nLANGUAGE plpgsql SECURITY DEFINER\n%s\nAS %L', name, signature, settings,
        format(E'\nDECLARE\n    slot bigint;\n    unknown pg_catalog.regclass;\nBEGIN\n%s\nEND\n',
            array_to_string(tidings._indent(statements), E'\n')));
END
$$;
