DO $tidings_install$
DECLARE
    migrations CONSTANT text[] := ARRAY[
:migrations
    ];
    functions CONSTANT text[] := ARRAY[
:functions
    ];
    installed int;
    definition text;
    publication name;
BEGIN
    IF to_regnamespace('tidings') IS NULL THEN
        CREATE SCHEMA tidings;
    END IF;
    CREATE TABLE IF NOT EXISTS tidings._migrations (
        version int PRIMARY KEY,
        applied_at timestamptz NOT NULL DEFAULT now()
    );

    SELECT coalesce(max(version), 0) INTO installed FROM tidings._migrations;
    IF installed > cardinality(migrations) THEN
        RAISE 'this database has version % of the Tidings schema, and this program knows versions up to %',
            installed, cardinality(migrations)
            USING ERRCODE = 'TD001', HINT = 'Use a newer release of Tidings.';
    END IF;

    SELECT pubname INTO publication FROM pg_publication WHERE puballtables ORDER BY pubname;
    IF FOUND AND installed = 0
        AND nullif(current_setting('tidings.allow_publication', true), '')::boolean IS NOT TRUE THEN
        RAISE 'publication "%" is FOR ALL TABLES, so it would publish the tables of Tidings too', publication
            USING ERRCODE = 'TD001',
                DETAIL = 'A subscriber that lacks them stops replicating, and its slot then holds WAL.',
                HINT = 'Make the publication list its tables. If its subscribers can take new tables, confirm with '
                    'SET tidings.allow_publication = on, or PGOPTIONS=''-c tidings.allow_publication=on''.';
    END IF;

    FOR pending IN installed + 1 .. cardinality(migrations) LOOP
        EXECUTE migrations[pending];
        INSERT INTO tidings._migrations (version) VALUES (pending);
    END LOOP;
    FOREACH definition IN ARRAY functions LOOP
        EXECUTE definition;
    END LOOP;
    PERFORM tidings._finish_install(first_time => installed = 0);
END
$tidings_install$;
