//! What happens when a rule fails on a row.

use tidings_tests::{Database, rows};

use super::{events_of, refusal, store, until_blocked};

const SKIPPING: &str = "CREATE TABLE t (id int); CREATE TABLE log (n int);
    SELECT tidings.notify_when('Ratio', 't', 'AFTER INSERT', 'SELECT 10 / id AS n', on_error => 'skip',
        action => 'INSERT INTO log VALUES (NEW.id)')";
const COUNT: &str = "SELECT count(*) FROM tidings.rule_errors";

#[tokio::test]
async fn by_default_an_error_fails_the_write_and_names_the_rule() {
    for failing in [
        "'SELECT 10 / id AS n'",
        "'SELECT id', condition => '10 / id > 1'",
        "'SELECT id', condition => '(j -> ''a'')::int > 1'",
        "'SELECT id', action => 'SELECT 10 / NEW.id'",
    ] {
        let define = format!("SELECT tidings.notify_when('Ratio', 't', 'AFTER INSERT', {failing})");
        let database = store(&format!("CREATE TABLE t (id int, j jsonb); {define}")).await;

        let error = database.error(r#"INSERT INTO t VALUES (0, '{"a":"x"}')"#).await;

        assert!(error.code().code().starts_with("22"), "{error}");
        assert!(error.where_().is_some_and(|context| context.contains("_Ratio")), "{failing}: {error:?}");
    }
}

#[tokio::test]
async fn a_skipped_firing_is_undone_and_recorded_while_the_write_succeeds() {
    let database = store(SKIPPING).await;

    let events = events_of(&database, "INSERT INTO t VALUES (1), (0), (2)").await;

    assert_eq!(events, [r#"Ratio {"n":10}"#, r#"Ratio {"n":5}"#]);
    assert_eq!(database.rows("SELECT count(*) FROM t; TABLE log").await, ["3", "1", "2"]);
    let recorded = database.rows("SELECT rule, writer, operation, sqlstate, message FROM tidings.rule_errors").await;
    assert_eq!(recorded, [format!("Ratio|{}|INSERT|22012|division by zero", database.owner())]);
    let sql = "SELECT tidings.drop_rule('Ratio'); SELECT count(*) FROM tidings._rule_errors";
    assert_eq!(database.rows(sql).await, ["", "0"]);
}

#[tokio::test]
async fn a_watch_and_a_rule_at_commit_skip_errors_too() {
    let database = store(
        "CREATE TABLE t (id int); INSERT INTO tidings.notification_types VALUES ('Small', 'id smallint, _op text');
         SELECT tidings.notify_when('Late', 't', 'AT COMMIT INSERT', 'SELECT id', 'id * id > 0', on_error => 'skip');
         SELECT tidings.watch('t', on_error => 'skip');
         UPDATE tidings.rule_notifications SET type = 'Small' WHERE rule = 't'",
    )
    .await;

    let events = events_of(&database, "INSERT INTO t VALUES (100000), (1)").await;

    assert_eq!(events, [r#"Small {"id":1,"_op":"insert"}"#, r#"Late {"id":1}"#]);
    assert_eq!(database.rows("SELECT rule FROM tidings.rule_errors ORDER BY at").await, ["t", "Late"]);
}

#[tokio::test]
async fn the_record_keeps_the_latest_errors_in_a_fixed_space() {
    let database = store(&format!("{SKIPPING}; INSERT INTO t SELECT 0 FROM generate_series(1, 150)")).await;
    let size = "SELECT pg_relation_size('tidings._rule_errors')";
    let before = database.rows(size).await;

    database.execute("INSERT INTO t SELECT 0 FROM generate_series(1, 2000)").await;
    assert_eq!(database.rows(size).await, before);
    database.execute("ALTER TABLE log ADD CHECK (n < 9); UPDATE tidings.rules SET priority = 1").await;
    database.execute("INSERT INTO t VALUES (9)").await;

    assert_eq!(database.rows(COUNT).await, ["100"]);
    assert_eq!(database.rows("SELECT sqlstate FROM tidings.rule_errors ORDER BY at DESC LIMIT 1").await, ["23514"]);
}

#[tokio::test]
async fn writers_that_record_errors_neither_wait_for_nor_fail_each_other() {
    for (isolation, errors) in [("READ COMMITTED", 100), ("SERIALIZABLE", 100), ("SERIALIZABLE", 2)] {
        let database = store(SKIPPING).await;
        let (first, second) = (database.connect().await, database.connect().await);
        let begin = format!("SET lock_timeout = '1s'; BEGIN ISOLATION LEVEL {isolation}");
        let write = format!("INSERT INTO t SELECT 0 FROM generate_series(1, {errors})");

        rows(&first, &format!("{begin}; {write}")).await;
        rows(&second, &format!("{begin}; {write}")).await;
        rows(&first, &format!("{write}; COMMIT")).await;
        rows(&second, &format!("{write}; COMMIT")).await;

        assert_eq!(database.rows(COUNT).await, [(errors * 4).min(100).to_string()]);
    }
}

#[tokio::test]
async fn a_cancellation_is_not_skipped() {
    let database = store(SKIPPING).await;
    let (holder, writer) = (database.connect().await, database.connect().await);
    let pid = rows(&writer, "SELECT pg_backend_pid()").await.concat();
    rows(&holder, "BEGIN; LOCK log").await;

    let (error, ()) = tokio::join!(refusal(&writer, "INSERT INTO t VALUES (1)"), async {
        until_blocked(&database).await;
        database.execute(&format!("SELECT pg_cancel_backend({pid})")).await;
    });

    assert_eq!(error.code().code(), "57014");
}

#[tokio::test]
async fn only_a_rules_owner_and_the_installer_reach_its_errors() {
    let database = Database::installed().await;
    let [owner, other, writer] = ["ann", "bob", "writer"].map(|label| database.create_role(label));
    database
        .execute(&format!(
            "SELECT tidings.grant_author('{owner}'), tidings.grant_author('{other}');
             GRANT ALL ON SCHEMA public TO {owner}"
        ))
        .await;
    let (owner, other) = (database.connect_as(&owner).await, database.connect_as(&other).await);
    rows(&owner, &format!("{SKIPPING}; GRANT INSERT ON t TO {writer}")).await;
    let writer = database.connect_as(&writer).await;

    rows(&writer, "INSERT INTO t VALUES (0)").await;
    rows(&other, "UPDATE tidings._rule_errors SET at = now(), message = 'forged'").await;

    let messages = "SELECT message FROM tidings.rule_errors";
    assert_eq!(rows(&owner, messages).await, ["division by zero"]);
    assert_eq!(database.rows(messages).await, ["division by zero"]);
    assert_eq!(rows(&other, &format!("{messages}; TABLE tidings._rule_errors")).await, [""; 0]);
    assert_eq!(refusal(&writer, messages).await.code().code(), "42501");
    for insert in ["_rule_errors (rule_id, slot) VALUES (2, 0)", "_rule_counts VALUES (1, 0, true)"] {
        assert_eq!(refusal(&other, &format!("INSERT INTO tidings.{insert}")).await.code().code(), "42501");
    }
}

#[tokio::test]
async fn an_error_that_a_retry_mends_is_not_skipped() {
    let database = store(SKIPPING).await;
    let holder = database.connect().await;
    rows(&holder, "BEGIN; LOCK log").await;
    assert_eq!(database.error("SET lock_timeout = '10ms'; INSERT INTO t VALUES (1)").await.code().code(), "55P03");
    rows(&holder, "ROLLBACK").await;

    database
        .execute(
            "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql
                AS $$ BEGIN RAISE USING ERRCODE = current_setting('test.code'); END $$;
             CREATE TRIGGER fail BEFORE INSERT ON log EXECUTE FUNCTION fail()",
        )
        .await;
    for code in ["40P01", "40001"] {
        let error = database.error(&format!("SET test.code = '{code}'; INSERT INTO t VALUES (1)")).await;
        assert_eq!(error.code().code(), code);
    }
}
