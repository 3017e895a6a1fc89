//! A migration between `suspend` and `resume` may change what rules use, and cannot commit without them.

use tidings_tests::{Database, rows};

use super::{definition, events_of, refusal, store};

const SETUP: &str = "CREATE TABLE t (id int, n int, note text);
    CREATE TABLE names (id int, name text); INSERT INTO names VALUES (1, 'one');
    SELECT tidings.notify_when('Named', 't', 'AFTER INSERT OR UPDATE (n)',
        'SELECT n, s.name FROM (SELECT id, name FROM names) AS s WHERE s.id = NEW.id', 'n > 0')";

const NAMED: &str = r#"Named {"n":2,"name":"one"}"#;

const STATES: &str = "SELECT state FROM tidings.rule_status";

async fn migrate(database: &Database, table: &str, migration: &str) {
    database
        .execute(&format!("SELECT tidings.suspend('{table}'); {migration}; SELECT tidings.resume('{table}')"))
        .await;
}

#[tokio::test]
async fn resume_infers_the_type_again_also_from_a_table_that_is_only_joined() {
    let database = store(SETUP).await;

    migrate(&database, "t", "ALTER TABLE t ALTER n TYPE bigint").await;
    migrate(&database, "names", "ALTER TABLE names ALTER name TYPE int USING 7").await;

    let attributes = serde_json::json!([{"name": "n", "type": "bigint"}, {"name": "name", "type": "integer"}]);
    assert_eq!(definition(&database, "Named").await["attributes"], attributes);
    let events = events_of(&database, "INSERT INTO t VALUES (1, 5000000000), (1, 0)").await;
    assert_eq!(events, [r#"Named {"n":5000000000,"name":7}"#]);
}

#[tokio::test]
async fn a_transaction_cannot_commit_or_prepare_with_a_table_suspended() {
    let database = store(SETUP).await;

    for sql in [
        "SELECT tidings.suspend('t')",
        "BEGIN; SELECT tidings.suspend('t'); PREPARE TRANSACTION 'suspended'",
        "SET CONSTRAINTS ALL IMMEDIATE; SELECT tidings.suspend('t'); SET CONSTRAINTS ALL IMMEDIATE",
        "SELECT tidings.suspend('t'), tidings.suspend('t'), tidings.resume('t')",
        "BEGIN; SELECT tidings.suspend('t'); SAVEPOINT s; SELECT tidings.resume('t'); ROLLBACK TO s; COMMIT",
    ] {
        assert_eq!(database.error(sql).await.message(), "cannot commit while table public.t is suspended", "{sql}");
    }
    assert_eq!(database.error("SELECT tidings.resume('t')").await.message(), "table t is not suspended");

    migrate(&database, "t", "SET CONSTRAINTS ALL IMMEDIATE").await;
    assert_eq!(events_of(&database, "INSERT INTO t VALUES (1, 2)").await, [NAMED]);
}

#[tokio::test]
async fn a_rule_is_away_until_the_last_resume_and_other_sessions_wait() {
    let database = store(SETUP).await;
    let (client, other) = (database.connect().await, database.connect().await);
    rows(&client, "BEGIN; SELECT tidings.suspend('names'), tidings.suspend('t'), tidings.suspend('names')").await;

    for table in ["names", "names", "t"] {
        assert_eq!(rows(&client, STATES).await, ["suspended"]);
        let waited = refusal(&other, "SET lock_timeout = '10ms'; INSERT INTO t VALUES (1, 9)").await;
        assert_eq!(waited.code().code(), "55P03");
        rows(&client, &format!("INSERT INTO t VALUES (1, 1); SELECT tidings.resume('{table}')")).await;
    }
    rows(&client, "INSERT INTO t VALUES (1, 2); COMMIT").await;

    assert_eq!(events_of(&database, "").await, [NAMED]);
}

#[tokio::test]
async fn renames_before_and_in_between_are_followed() {
    let database = store(&format!("{SETUP}; ALTER TABLE t RENAME id TO k")).await;

    let renames = "ALTER TABLE t RENAME n TO m; ALTER TABLE t ADD n int DEFAULT -1; ALTER TABLE t RENAME TO u;
        ALTER TABLE names RENAME name TO label; ALTER TABLE names ADD name text DEFAULT 'secret';
        ALTER TABLE names RENAME TO labels; CREATE SCHEMA s; ALTER TABLE labels SET SCHEMA s";
    migrate(&database, "t", renames).await;

    let writes = "INSERT INTO u VALUES (1, 0); UPDATE u SET m = 2; UPDATE u SET n = 3";
    assert_eq!(events_of(&database, writes).await, [NAMED]);
    assert_eq!(database.rows(STATES).await, ["ok"]);
}

#[tokio::test]
async fn a_column_or_table_that_replaces_another_takes_over() {
    let database = store(SETUP).await;

    for (table, migration) in [
        ("t", "ALTER TABLE t ADD wide bigint, DROP n; ALTER TABLE t RENAME wide TO n"),
        ("t", "ALTER TABLE t RENAME TO retired; CREATE TABLE t (n int, id int)"),
        ("t", "DROP TABLE t; CREATE TABLE t (id int, n int)"),
        ("names", "ALTER TABLE names RENAME TO stale; CREATE TABLE names AS TABLE stale; TRUNCATE stale"),
    ] {
        migrate(&database, table, migration).await;
        assert_eq!(events_of(&database, "INSERT INTO t (id, n) VALUES (1, 2)").await, [NAMED], "{migration}");
    }
}

#[tokio::test]
async fn a_rule_that_no_longer_fits_fails_the_migration_unless_it_is_redefined_or_dropped() {
    let database = store(SETUP).await;
    let migration = "ALTER TABLE names DROP name";

    let error = database.error(&format!("SELECT tidings.suspend('t'); {migration}; SELECT tidings.resume('t')")).await;
    assert_eq!(error.message(), r#"rule "Named": column "name" does not exist"#);
    assert!(error.hint().unwrap().contains("before tidings.resume"), "{error}");

    migrate(&database, "t", &format!("{migration}; UPDATE tidings.rule_notifications SET source = 'SELECT n'")).await;
    assert_eq!(events_of(&database, "INSERT INTO t VALUES (1, 2)").await, [r#"Named {"n":2}"#]);

    migrate(&database, "t", "DROP TABLE t; SELECT tidings.drop_rule('Named')").await;
    assert_eq!(database.rows(STATES).await, [""; 0]);
}

#[tokio::test]
async fn a_source_is_read_again_where_its_stars_or_constants_mean_something_else() {
    let database = store(
        "CREATE TABLE t (status text, gone int); CREATE TYPE status AS ENUM ('new', 'paid');
         SELECT tidings.notify_when('Paid', 't', 'AFTER INSERT', 'SELECT NEW.*', $$status = 'paid'$$)",
    )
    .await;

    migrate(&database, "t", "ALTER TABLE t ALTER status TYPE status USING status::status, DROP gone, ADD n int").await;

    let events = events_of(&database, "INSERT INTO t VALUES ('new', 1), ('paid', 2)").await;
    assert_eq!(events, [r#"Paid {"status":"paid","n":2}"#]);
}

#[tokio::test]
async fn a_watch_loses_dropped_columns_and_gains_none() {
    for columns in ["NULL", "'{n,note}'"] {
        let database = store(&format!(
            "CREATE TABLE t (id int PRIMARY KEY, note text, n int);
             SELECT tidings.watch('t', columns => {columns}, old => true)"
        ))
        .await;

        let migration = "ALTER TABLE t DROP note, ADD secret text DEFAULT 'x', ALTER n TYPE numeric;
            ALTER TABLE t RENAME n TO m";
        migrate(&database, "t", migration).await;
        migrate(&database, "t", "").await;

        let events = events_of(&database, "INSERT INTO t VALUES (1, 0.5, 'x')").await;
        assert_eq!(events, [r#"t {"id":1,"n":0.5,"_op":"insert","old_id":null,"old_n":null}"#]);
    }
}

#[tokio::test]
async fn a_declared_type_stays_and_a_disabled_rule_stays_disabled() {
    let database = store(
        "CREATE TABLE t (id int, n int) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF t DEFAULT;
         INSERT INTO tidings.notification_types VALUES ('T', 'n numeric');
         SELECT tidings.notify_when('T', 'part', 'AFTER INSERT', 'SELECT n', enabled => false)",
    )
    .await;

    migrate(&database, "t", "ALTER TABLE t ALTER n TYPE bigint").await;

    assert_eq!(definition(&database, "T").await["attributes"][0]["type"], "numeric");
    assert_eq!(database.rows(STATES).await, ["disabled"]);
}

#[tokio::test]
async fn an_at_commit_rule_sends_what_was_written_before_the_suspension() {
    let database = store(
        "CREATE TABLE t (id int, n int) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF t DEFAULT;
         SELECT tidings.notify_when('T', 't', 'AT COMMIT INSERT OR TRUNCATE', 'SELECT n, TG_OP AS op')",
    )
    .await;

    let sql = "INSERT INTO t VALUES (1, 1); SELECT tidings.suspend('t'); ALTER TABLE t ALTER n TYPE bigint;
        SELECT tidings.resume('t'); TRUNCATE t; SELECT tidings.suspend('t'), tidings.resume('t')";

    assert_eq!(events_of(&database, sql).await, [r#"T {"n":1,"op":"INSERT"}"#, r#"T {"n":null,"op":"TRUNCATE"}"#]);
}

#[tokio::test]
async fn a_table_that_only_an_action_writes_can_be_migrated() {
    let database = store(
        "CREATE TABLE t (n int); CREATE TABLE audit (n int);
         SELECT tidings.notify_when(name => 'A', relation => 't', event => 'BEFORE INSERT', on_error => 'skip',
            action => 'INSERT INTO audit VALUES (NEW.n)')",
    )
    .await;

    let migration =
        "ALTER TABLE audit ALTER n TYPE bigint; ALTER TABLE audit RENAME TO log; ALTER TABLE t RENAME n TO m";
    migrate(&database, "audit", migration).await;

    assert_eq!(database.rows("INSERT INTO t VALUES (3); TABLE log").await, ["3"]);
    let status = database.rows("SELECT state, action FROM tidings.rule_status").await;
    assert_eq!(status, ["ok|INSERT INTO public.log AS audit (n) VALUES (NEW.m)"]);
}
