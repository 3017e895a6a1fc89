-- The present name of the role that owns a rule or a type, given its author and the name that its row records.
--
-- Author 0 stands for several roles, so there the name decides, while it is that of a role with the installer's rights.
-- What belonged to a role that is gone, as after a restore into another cluster, passes to the installer.
CREATE OR REPLACE FUNCTION tidings._owner(author int, recorded name) RETURNS name
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_get_userbyid(coalesce(
        (SELECT oid FROM pg_roles WHERE author = 0 AND rolname = recorded
            AND pg_has_role(oid, tidings._installer(), 'USAGE')),
        (SELECT role FROM tidings._author_roles WHERE id = author),
        tidings._installer()))
$$;
