-- Whether text has 1 to 255 bytes in UTF-8, and no control character. It looks at those bytes because [[:cntrl:]]
-- takes 0x80 to 0x9F for controls in every encoding, and in WIN1252 or SQL_ASCII they are letters or parts of them.
CREATE OR REPLACE FUNCTION tidings._is_name(name text) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(length(hex) BETWEEN 2 AND 510 AND hex !~ '^(..)*([01].|7f|c2[89].)', false)
    FROM encode(convert_to(name, 'UTF8'), 'hex') AS hex
$$;
