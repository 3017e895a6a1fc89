-- Keeps a role from the records of another's suspension, whose text is compiled with that role's rights.
CREATE OR REPLACE FUNCTION tidings._check_suspension() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM tidings._check_owner('suspension by', owner, owner)
    FROM unnest(ARRAY[OLD.owner, NEW.owner]) AS owner WHERE owner IS NOT NULL;
    RETURN coalesce(NEW, OLD);
END
$$;
