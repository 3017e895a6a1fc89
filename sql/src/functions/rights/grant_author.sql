-- Lets a role, and its members, define types and write rules on the tables that it owns. It can send events of its own
-- types only, and cannot read the outbox. A repeat gives back any right that was revoked.
--
-- Locks: the first call for a role locks the outbox until the transaction ends.
CREATE OR REPLACE FUNCTION tidings.grant_author(role regrole) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    author tidings._authors;
    outbox text;
BEGIN
    PERFORM tidings._check_installer('appoint an author');
    PERFORM tidings._lock_store();
    IF pg_has_role(role, tidings._installer(), 'USAGE') THEN
        RETURN;
    END IF;

    SELECT * INTO author FROM tidings._authors AS a WHERE a.role = pg_get_userbyid(grant_author.role);
    IF NOT FOUND THEN
        INSERT INTO tidings._authors
        SELECT max(id) + 1, pg_get_userbyid(grant_author.role), 'tidings_rules_' || max(id) + 1 FROM tidings._authors
        RETURNING * INTO author;
        EXECUTE format('CREATE SCHEMA %I AUTHORIZATION %s', author.schema, tidings._installer());
        PERFORM tidings._revoke_defaults(author.schema);

        -- A policy that looked the version up in a table would cost a scan for each event, and would fail a writer
        -- whose snapshot is older than the rule.
        FOREACH outbox IN ARRAY '{_outbox_0,_outbox_1,_outbox_2}'::text[] LOOP
            EXECUTE format(
                'CREATE POLICY author_%s ON tidings.%I FOR INSERT TO %s WITH CHECK (version / 1000000 = %1$s)',
                author.id, outbox, role);
        END LOOP;
    END IF;

    EXECUTE format('GRANT USAGE, CREATE ON SCHEMA %I TO %s', author.schema, role);
    EXECUTE format(
        'GRANT INSERT (version, data) ON tidings._outbox_0, tidings._outbox_1, tidings._outbox_2 TO %s', role);
    PERFORM tidings._grant_store(role);
END
$$;
