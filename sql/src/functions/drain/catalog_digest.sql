-- A number that changes with the source's name, the versions that exist and what is advertised.
CREATE OR REPLACE FUNCTION tidings._catalog_digest() RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT hashtextextended(name, (SELECT count(*) FROM tidings._type_versions)) FROM tidings._identity)
         # (SELECT coalesce(bit_xor(hashtextextended(concat(version, ' ', publishes), 0)), 0)
            FROM tidings._advertisements);
END
$$;
