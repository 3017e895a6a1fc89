-- Makes a role the one that an author stands for, in place of any other.
--
-- Locks: the outbox, until the transaction ends.
CREATE OR REPLACE FUNCTION tidings._seat_author(author int, successor regrole) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    patience CONSTANT text := current_setting('lock_timeout');
    seat tidings._author_roles;
    outbox text;
BEGIN
    BEGIN
        PERFORM set_config('lock_timeout', CASE patience WHEN '0' THEN '2s' ELSE patience END, true);
        LOCK tidings._outbox_0, tidings._outbox_1, tidings._outbox_2;
        PERFORM set_config('lock_timeout', patience, true);
    EXCEPTION WHEN lock_not_available THEN
        RAISE lock_not_available USING
            MESSAGE = 'an open transaction is using the outbox, and waiting longer would hold up writers',
            HINT = 'Try again, or set lock_timeout to wait longer.';
    END;

    SELECT * INTO seat FROM tidings._author_roles WHERE id = author;
    IF seat.role <> tidings._installer() THEN
        EXECUTE format('REVOKE ALL ON SCHEMA %I FROM %s', seat.schema, seat.role::regrole);
    END IF;
    -- A policy that looked the version up in a table would cost a scan for each event, and would fail a writer whose
    -- snapshot is older than the rule.
    FOREACH outbox IN ARRAY '{_outbox_0,_outbox_1,_outbox_2}'::text[] LOOP
        EXECUTE format('DROP POLICY IF EXISTS author_%s ON tidings.%I', author, outbox);
        EXECUTE format('CREATE POLICY author_%s ON tidings.%I FOR INSERT TO %s WITH CHECK (version / 1000000 = %1$s)',
            author, outbox, successor);
    END LOOP;
END
$$;
