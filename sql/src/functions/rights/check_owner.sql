-- Refuses a caller who lacks the rights of a rule's or a type's owner, and returns that owner.
CREATE OR REPLACE FUNCTION tidings._check_owner(subject text, name text, owner name) RETURNS name
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    responsible CONSTANT regrole := coalesce(to_regrole(quote_ident(owner)), tidings._installer());
BEGIN
    IF NOT pg_has_role(responsible, 'USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('%s %s belongs to role %s', subject, to_json(name), responsible),
            HINT = 'Only its owner may change it.';
    END IF;
    RETURN pg_get_userbyid(responsible);
END
$$;
