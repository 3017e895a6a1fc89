-- The owner and author of a rule or a type after a change. A new row has no previous owner.
--
-- Errors: insufficient_privilege if the caller may not change the row, or tries to give it to another role.
CREATE OR REPLACE FUNCTION tidings._settle_owner(
    subject text, name text, previous name, requested name, INOUT author int, OUT owner name
)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF previous IS NULL THEN
        SELECT a.id, a.owner INTO author, owner FROM tidings._acting_author() AS a;
    ELSE
        owner := tidings._check_owner(subject, name, tidings._owner(author, previous));
    END IF;
    IF requested <> coalesce(previous, owner) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('%s %s cannot be given to role %I', subject, to_json(name), requested),
            HINT = 'It belongs to the role that creates it.';
    END IF;
END
$$;
