-- A number that changes when the source's name or the set of advertised versions does.
CREATE OR REPLACE FUNCTION tidings._advertised_digest() RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT hashtextextended(name, 0) FROM tidings._source)
         # (SELECT coalesce(bit_xor(hashint4extended(version, 0)), 0) FROM tidings._advertisements);
END
$$;
