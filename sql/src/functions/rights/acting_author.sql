-- The author that the caller writes rules as, and the role that will own them.
--
-- Errors: insufficient_privilege if the caller is no author.
CREATE OR REPLACE FUNCTION tidings._acting_author(OUT id int, OUT owner name, OUT schema name)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SELECT a.id, CASE a.id WHEN 0 THEN current_user ELSE pg_get_userbyid(a.role) END, a.schema INTO id, owner, schema
    FROM tidings._author_roles AS a
    WHERE pg_has_role(a.role, 'USAGE')
    ORDER BY pg_get_userbyid(a.role) <> current_user, a.id
    LIMIT 1;
    IF NOT FOUND THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('role %I may not write rules', current_user),
            HINT = format('Have %s run SELECT tidings.grant_author(%L).',
                tidings._installer(), quote_ident(current_user));
    END IF;
END
$$;
