-- Lets a role, and its members, define types and write rules on the tables that it owns. It can send events of its own
-- types only, and cannot read the outbox. A repeat gives back any right that was revoked.
--
-- Locks: the first call for a role locks the outbox until the transaction ends. Writers queue behind it
-- while it waits, so it waits only briefly unless the caller has set a lock_timeout.
CREATE OR REPLACE FUNCTION tidings.grant_author(role regrole) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    patience CONSTANT text := current_setting('lock_timeout');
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

        BEGIN
            PERFORM set_config('lock_timeout', CASE patience WHEN '0' THEN '2s' ELSE patience END, true);
            LOCK tidings._outbox_0, tidings._outbox_1, tidings._outbox_2;
            PERFORM set_config('lock_timeout', patience, true);
        EXCEPTION WHEN lock_not_available THEN
            RAISE lock_not_available USING
                MESSAGE = 'an open transaction is using the outbox, and waiting longer would hold up writers',
                HINT = 'Try again, or set lock_timeout to wait longer.';
        END;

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
