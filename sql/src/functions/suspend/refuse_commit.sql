-- Fails a transaction that would commit with a relation suspended.
--
-- Migration tools run SET CONSTRAINTS ALL IMMEDIATE, which fires this deferred trigger early, and a trigger cannot tell
-- that from a commit. So it defers itself again. Only a commit goes on firing it until the count runs out.
CREATE OR REPLACE FUNCTION tidings._refuse_commit() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM tidings._suspensions WHERE id = NEW.id) THEN
        RETURN NULL;
    ELSIF NEW.checks >= 1000 THEN
        RAISE SQLSTATE 'TD002' USING MESSAGE = format('cannot commit while table %s is suspended', NEW.name),
            HINT = format('Run suspend, the migration and SELECT tidings.resume(%L) in one transaction.', NEW.name);
    END IF;
    SET CONSTRAINTS tidings.resumed_before_commit DEFERRED;
    UPDATE tidings._suspensions SET checks = checks + 1 WHERE id = NEW.id;
    RETURN NULL;
END
$$;
