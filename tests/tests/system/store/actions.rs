//! Actions, and rules that disable themselves.

use futures_util::future::join_all;
use tidings_tests::rows;

use super::{events_of, refusal, run_while_locked, store, take_events, until_blocked};

const TABLES: &str = "CREATE TABLE t (id int); CREATE TABLE log (n int)";
const THRICE: &str =
    "SELECT tidings.notify_when('T', 't', 'AFTER INSERT', 'SELECT id', action => 'SELECT tidings.disable_after(3)')";
const ENABLED: &str = "SELECT enabled FROM tidings.rules";

#[tokio::test]
async fn an_action_runs_before_or_after_the_notifications() {
    for (timing, seen) in [("before", 1), ("after", 0)] {
        let database = store(&format!(
            "{TABLES}; SELECT tidings.notify_when('T', 't', 'AFTER INSERT', 'SELECT count(*) AS n FROM log', 'id > 5',
                action => 'INSERT INTO log VALUES (NEW.id);', action_timing => '{timing}')"
        ))
        .await;

        assert_eq!(events_of(&database, "INSERT INTO t VALUES (1), (7)").await, [format!(r#"T {{"n":{seen}}}"#)]);
        assert_eq!(database.rows("TABLE log").await, ["7"]);
    }
}

#[tokio::test]
async fn a_rule_may_have_only_an_action_of_any_form_which_follows_renames() {
    for (action, logged) in [
        ("INSERT INTO log SELECT NEW.id - OLD.id RETURNING n", "0,4"),
        ("UPDATE log SET n = NEW.id", "5"),
        ("DELETE FROM log WHERE n < OLD.id", "NULL"),
        ("WITH gone AS (DELETE FROM log RETURNING n) INSERT INTO log SELECT n + NEW.id FROM gone", "5"),
        ("SELECT note(NEW.id)", "0,5"),
        ("SELECT note(g), 1 FROM generate_series(OLD.id, 3) AS g -- each row", "0,1,2,3"),
    ] {
        let database = store(&format!(
            "{TABLES}; INSERT INTO t VALUES (1); INSERT INTO log VALUES (0);
             CREATE FUNCTION note(int) RETURNS int BEGIN ATOMIC INSERT INTO log VALUES ($1) RETURNING 1; END;
             SELECT tidings.notify_when(name => 'R', relation => 't', event => 'AFTER UPDATE', action => '{action}');
             ALTER TABLE t RENAME id TO number; ALTER TABLE log RENAME TO journal;
             UPDATE tidings.rules SET priority = 1"
        ))
        .await;

        assert_eq!(events_of(&database, "UPDATE t SET number = 5").await, [""; 0]);
        assert_eq!(
            database.rows("SELECT string_agg(n::text, ',' ORDER BY n) FROM journal").await,
            [logged],
            "{action}"
        );
    }
}

#[tokio::test]
async fn a_wrong_action_or_option_is_refused_when_it_is_defined() {
    let database = store(TABLES).await;
    for (option, problem) in [
        ("action => 'DROP TABLE log'", "is not a SELECT, INSERT"),
        ("action => ''", "is not a SELECT, INSERT"),
        ("action => 'SELECT 1; SELECT 2'", "after a semicolon"),
        ("action => 'INSERT INTO log VALUES (NEW.di)'", "no column \"di\""),
        ("action => 'DELETE FROM log WHERE'", "at end of input"),
        ("action => 'SELECT OLD.id'", "INSERT has no OLD row"),
        ("action => 'DELETE FROM pg_authid'", "permission denied"),
        ("action_timing => 'during'", "action_timing cannot be 'during'"),
        ("on_error => 'ignore'", "on_error cannot be 'ignore'"),
    ] {
        let sql = format!("SELECT tidings.notify_when('T', 't', 'AFTER INSERT', 'SELECT id', {option})");
        let error = database.error(&sql).await;
        assert!(error.message().starts_with("rule \"T\": ") && error.message().contains(problem), "{option}: {error}");
    }
    assert_eq!(database.error("SELECT tidings.disable_after(1)").await.code().code(), "TD002");
}

#[tokio::test]
async fn an_authors_rule_disables_itself_and_counts_again_once_enabled() {
    let database = store("").await;
    let (author, writer) = (database.create_role("author"), database.create_role("writer"));
    database.execute(&format!("SELECT tidings.grant_author('{author}'); GRANT ALL ON SCHEMA public TO {author}")).await;
    let author = database.connect_as(&author).await;
    rows(&author, &format!("{TABLES}; {THRICE}; GRANT INSERT ON t TO {writer}")).await;
    let writer = database.connect_as(&writer).await;

    for _ in 0..2 {
        rows(&writer, "BEGIN; INSERT INTO t SELECT generate_series(11, 19); ROLLBACK").await;
        assert_eq!(database.rows(ENABLED).await, ["t"]);
        rows(&writer, "INSERT INTO t VALUES (1); INSERT INTO t SELECT generate_series(2, 9)").await;

        assert_eq!(take_events(&database).await, [r#"T {"id":1}"#, r#"T {"id":2}"#, r#"T {"id":3}"#]);
        assert_eq!(database.rows(ENABLED).await, ["f"]);
        rows(&author, "UPDATE tidings.rules SET enabled = true").await;
    }
}

#[tokio::test]
async fn concurrent_writers_fire_it_exactly_as_often_as_allowed() {
    let database = store(&format!("{TABLES}; {THRICE}")).await;
    let first = database.connect().await;
    rows(&first, "BEGIN; INSERT INTO t VALUES (0), (0), (0)").await;

    let others = join_all((0..8).map(|_| database.execute("INSERT INTO t VALUES (1)")));
    tokio::join!(others, async {
        until_blocked(&database).await;
        rows(&first, "ROLLBACK").await
    });

    assert_eq!(take_events(&database).await, [r#"T {"id":1}"#; 3]);
    run_while_locked(&database, "t", THRICE).await;
    assert_eq!(database.rows(ENABLED).await, ["f"], "deploying it again does not enable it");
}

#[tokio::test]
async fn a_writer_with_an_old_snapshot_cannot_fire_it_once_more() {
    let database = store(&format!("{TABLES}; {THRICE}")).await;
    let late = database.connect().await;
    rows(&late, "BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE t").await;

    database.execute("INSERT INTO t VALUES (1), (2), (3)").await;

    assert_eq!(refusal(&late, "INSERT INTO t VALUES (4)").await.code().code(), "40001");
}

#[tokio::test]
async fn the_last_firing_does_not_wait_for_a_change_to_another_rule() {
    let database = store(&format!("{TABLES}; {THRICE}")).await;
    let author = database.connect().await;
    rows(&author, "BEGIN; SELECT tidings.watch('log')").await;

    database.execute("SET lock_timeout = '1s'; INSERT INTO t VALUES (1), (2), (3)").await;

    assert_eq!(database.rows(ENABLED).await, ["f"]);
}
