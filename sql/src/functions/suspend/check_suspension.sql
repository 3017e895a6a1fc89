-- Keeps a role from the records of another's suspension, whose text is compiled with that role's rights. Taking the
-- store's turn keeps stray records out of a suspension, and anyone may clear those that came before it.
CREATE OR REPLACE FUNCTION tidings._check_suspension() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM tidings._lock_store();
    IF TG_OP = 'DELETE' AND NOT EXISTS (SELECT FROM tidings._suspensions) THEN
        RETURN OLD;
    END IF;
    PERFORM tidings._check_owner('suspension by', owner, owner)
    FROM unnest(ARRAY[OLD.owner, NEW.owner]) AS owner WHERE owner IS NOT NULL;
    RETURN coalesce(NEW, OLD);
END
$$;
