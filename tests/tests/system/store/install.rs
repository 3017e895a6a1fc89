//! Installing, repeating and removing the schema.

use futures_util::future::join_all;
use tidings_sql::{SCHEMA_VERSION, install_script, uninstall_script};
use tidings_tests::{Database, rows};

use super::{events_of, refusal, run_while_locked, store};

const WATCHED: &str = "CREATE TABLE t (id int PRIMARY KEY); SELECT tidings.watch('t')";

/// The database as `pg_dump` prints it, less the random key that it puts in every dump.
fn dump(database: &Database, options: &[&str]) -> String {
    let text = database.client("pg_dump").args(options).run().success().stdout;
    text.lines().filter(|line| !line.contains("restrict ")).collect::<Vec<_>>().join("\n")
}

#[tokio::test]
async fn psql_installs_it_for_a_role_that_may_only_create_in_the_database() {
    let database = Database::new().await;
    let role = database.create_role("installer");
    database.execute(&format!("GRANT CREATE ON DATABASE {} TO {role}", database.name())).await;

    let outcome = database.psql(&install_script()).args(&["--username", &role]).run().success();

    assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), ("", ""));
    let version = rows(&database.connect_as(&role).await, "SELECT max(version) FROM tidings._migrations").await;
    assert_eq!(version, [SCHEMA_VERSION.to_string()]);
}

#[tokio::test]
async fn a_repeat_changes_nothing_and_locks_neither_tables_nor_the_outbox() {
    let database = store(&format!("{WATCHED}; INSERT INTO t VALUES (1)")).await;
    let before = dump(&database, &[]);

    let tables = "t, tidings._outbox_0, tidings._outbox_1, tidings._outbox_2";
    run_while_locked(&database, tables, &install_script()).await;

    assert_eq!(dump(&database, &[]), before);
}

#[tokio::test]
async fn concurrent_installs_all_succeed_whatever_the_default_isolation() {
    let database = Database::new().await;
    let name = database.name();
    database.execute(&format!("ALTER DATABASE {name} SET default_transaction_isolation = 'serializable'")).await;

    join_all((0..4).map(|_| database.install())).await;

    assert_eq!(database.rows("SELECT count(*) FROM tidings._migrations").await, [SCHEMA_VERSION.to_string()]);
}

#[tokio::test]
async fn a_newer_schema_is_refused() {
    let database = store("INSERT INTO tidings._migrations (version) VALUES (999)").await;

    let error = database.error(&install_script()).await;

    assert_eq!(error.code().code(), "TD001");
    assert!(error.message().contains("version 999"), "{error}");
}

#[tokio::test]
async fn a_schema_of_the_same_name_is_neither_taken_over_nor_dropped() {
    let database = Database::new().await;
    database.execute("CREATE SCHEMA tidings; CREATE TABLE tidings.news (id int)").await;

    for script in [install_script(), uninstall_script()] {
        assert_eq!(database.error(&script).await.code().code(), "TD001");
    }
}

#[tokio::test]
async fn an_upgrade_by_a_superuser_leaves_everything_with_the_installer() {
    let database = store("DROP FUNCTION tidings._advertise").await;

    rows(&database.connect_as_superuser().await, &install_script()).await;

    let owners = "SELECT DISTINCT proowner::regrole FROM pg_proc WHERE pronamespace = 'tidings'::regnamespace";
    assert_eq!(database.rows(owners).await, [database.owner()]);
    database.execute(WATCHED).await;
}

#[tokio::test]
async fn default_privileges_open_nothing_to_other_roles() {
    let database = Database::new().await;
    let role = database.create_role("application");
    for objects in ["SCHEMAS", "TABLES", "SEQUENCES", "FUNCTIONS"] {
        database.execute(&format!("ALTER DEFAULT PRIVILEGES GRANT ALL ON {objects} TO {role}")).await;
    }
    database.install().await;

    let error = refusal(&database.connect_as(&role).await, "TABLE tidings._outbox_0").await;

    assert_eq!(error.code().code(), "42501");
    let open = format!(
        "SELECT proname FROM pg_proc WHERE pronamespace = 'tidings'::regnamespace
            AND has_function_privilege('{role}', oid, 'EXECUTE')
         UNION ALL SELECT relname FROM pg_class WHERE relnamespace = 'tidings'::regnamespace AND relkind = 'r'
            AND has_table_privilege('{role}', oid, 'SELECT, INSERT')"
    );
    assert_eq!(database.rows(&open).await, [""; 0]);
}

#[tokio::test]
async fn uninstalling_leaves_the_database_as_it_was() {
    let database = Database::new().await;
    let author = database.create_role("author");
    database
        .execute(&format!(
            "CREATE TABLE t (id int) PARTITION BY LIST (id); CREATE TABLE t1 PARTITION OF t DEFAULT;
             GRANT CREATE ON SCHEMA public TO {author}"
        ))
        .await;
    let author_client = database.connect_as(&author).await;
    rows(&author_client, &format!("CREATE TABLE theirs (id int); GRANT SELECT ON theirs TO {}", database.owner()))
        .await;
    let before = dump(&database, &["--schema-only"]);
    database.install().await;
    database.execute(&format!("SELECT tidings.watch('t'), tidings.grant_author('{author}')")).await;
    rows(&author_client, "SELECT tidings.watch('theirs')").await;

    database.psql(&uninstall_script()).run().success();
    database.execute(&uninstall_script()).await;

    assert_eq!(dump(&database, &["--schema-only"]), before);
    database.execute("INSERT INTO t VALUES (1)").await;
}

#[tokio::test]
async fn rules_work_and_can_be_changed_after_a_dump_and_restore() {
    let original = store(
        "CREATE TABLE t (id int, j json) PARTITION BY LIST (id); CREATE TABLE t1 PARTITION OF t DEFAULT;
         SELECT tidings.watch('t'), tidings.notify_when('J', 't', 'AFTER UPDATE (j)', 'SELECT NEW.id', 'id > 0');
         ALTER TABLE t RENAME id TO n",
    )
    .await;
    let copy = Database::new().await;

    copy.psql(&dump(&original, &["--no-owner"])).run().success();

    let writes = "INSERT INTO t VALUES (1, '1'); UPDATE t SET j = '2'";
    let expected = [r#"t {"id":1,"j":1,"_op":"insert"}"#, r#"t {"id":1,"j":2,"_op":"update"}"#, r#"J {"id":1}"#];
    assert_eq!(events_of(&copy, writes).await, expected);
    let superuser = copy.connect_as_superuser().await;
    rows(&superuser, &format!("GRANT {} TO {}", copy.owner(), original.owner())).await;
    rows(&superuser, "UPDATE tidings.rules SET priority = 1").await;
    assert_eq!(events_of(&copy, "TRUNCATE t").await, [r#"t {"id":null,"j":null,"_op":"truncate"}"#]);
    assert_eq!(events_of(&copy, writes).await, expected);
}

#[tokio::test]
async fn it_works_in_a_database_that_is_not_utf8() {
    let database = Database::new().await;
    let (name, owner) = (format!("{}_latin1", database.name()), database.owner());
    let create = format!("CREATE DATABASE {name} OWNER {owner} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0");
    rows(&database.connect_as_superuser().await, &create).await;
    let client = tidings_tests::connect(&database.server().url(owner, &name)).await.unwrap();

    rows(&client, &install_script()).await;

    let sql = "CREATE TABLE café (prix_é text); SELECT FROM tidings.watch('café'); INSERT INTO café VALUES ('ü');
        SELECT data FROM tidings._outbox_0";
    assert_eq!(rows(&client, sql).await, ["", r#"{"prix_é":"ü","_op":"insert"}"#]);
}

#[tokio::test]
async fn appointing_an_author_and_uninstalling_give_up_behind_an_open_writer() {
    let database = store(WATCHED).await;
    let grant = format!("SELECT FROM tidings.grant_author('{}')", database.create_role("author"));
    let (writer, uninstall) = (database.connect().await, uninstall_script());
    rows(&writer, "BEGIN; INSERT INTO t VALUES (1)").await;

    for sql in [&grant, &uninstall] {
        let error = database.error(sql).await;
        assert_eq!(error.code().code(), "55P03");
        assert!(error.hint().is_some_and(|hint| hint.contains("Try again")), "{error}");
    }

    rows(&writer, "COMMIT").await;
    assert_eq!(database.rows(&format!("{grant}; SHOW lock_timeout")).await, ["", "0"]);
}
