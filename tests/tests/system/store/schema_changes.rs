//! Rules follow renames, and no change of the schema leaves writes failing.

use super::{COMPILED, events_of, store, take_events};

const TABLES: &str = "CREATE TABLE t (id int, n int, spare int); INSERT INTO t VALUES (1, 0);
    CREATE TABLE names (id int, name text); INSERT INTO names VALUES (1, 'one')";

const RULE: &str = "SELECT tidings.notify_when('Named', 't', 'AFTER UPDATE (n)',
    'SELECT n, name FROM names WHERE id = NEW.id', 'n > 0')";

#[tokio::test]
async fn a_rule_follows_renames_also_when_it_is_compiled_again() {
    let database = store(&format!(
        "{TABLES}; {RULE};
         ALTER TABLE t RENAME n TO m; ALTER TABLE t RENAME spare TO n; ALTER TABLE t RENAME TO u;
         ALTER TABLE names RENAME name TO label; CREATE SCHEMA s; ALTER TABLE names SET SCHEMA s"
    ))
    .await;

    for change in [
        "",
        "UPDATE tidings.rules SET priority = 5, name = 'Renamed'",
        "UPDATE tidings.rules SET enabled = false; ALTER TABLE u RENAME id TO k;
         UPDATE tidings.rules SET enabled = true",
        "UPDATE tidings.notification_types SET attributes = 'n bigint, name text'",
        "UPDATE tidings.rules SET condition = 'm > 1'",
    ] {
        let events = events_of(&database, &format!("{change}; UPDATE u SET m = 0; UPDATE u SET m = 2")).await;
        assert_eq!(events, [r#"Named {"n":2,"name":"one"}"#], "{change}");
    }
}

#[tokio::test]
async fn dropping_or_retyping_what_a_rule_uses_is_refused_and_names_the_rule() {
    let database = store(&format!("{TABLES}; {RULE}")).await;

    for change in [
        "ALTER TABLE t DROP n",
        "ALTER TABLE t ALTER id TYPE bigint",
        "ALTER TABLE names DROP name",
        "DROP TABLE names",
        "DROP TABLE t",
    ] {
        let error = database.error(change).await;
        assert!(error.to_string().contains("Named"), "{change}\n{error}");
    }
    database.execute("ALTER TABLE t ALTER spare TYPE text; ALTER TABLE t DROP spare").await;
}

#[tokio::test]
async fn cascade_takes_the_whole_rule_and_deploying_again_restores_it() {
    let database = store(&format!("{TABLES}; {RULE}; ALTER TABLE names DROP name CASCADE")).await;

    assert_eq!(events_of(&database, "UPDATE t SET n = 1").await, [""; 0]);
    assert!(database.rows(COMPILED).await[0].starts_with("0|"));

    let sql = format!("ALTER TABLE names ADD name int DEFAULT 7; {RULE}; UPDATE t SET n = 2");
    assert_eq!(events_of(&database, &sql).await, [r#"Named {"n":2,"name":7}"#]);
}

#[tokio::test]
async fn a_rule_that_lost_an_attributes_type_lets_writes_pass_and_can_be_disabled_and_deleted() {
    let database = store(
        "CREATE TABLE t (id int); CREATE DOMAIN amount AS int;
         INSERT INTO tidings.notification_types VALUES ('T', 'id amount');
         SELECT tidings.notify_when('T', 't', 'AFTER INSERT', 'SELECT id');
         DROP DOMAIN amount CASCADE",
    )
    .await;

    assert_eq!(events_of(&database, "INSERT INTO t VALUES (1)").await, [""; 0]);
    database.execute("UPDATE tidings.rules SET enabled = false; DELETE FROM tidings.rules").await;
    assert_eq!(database.rows(COMPILED).await, ["0|0"]);
}

#[tokio::test]
async fn deploying_again_moves_a_rule_to_the_table_that_has_its_name_now() {
    let deploy = format!("{RULE}; SELECT tidings.watch('t', columns => '{{n}}')");
    let database = store(&format!(
        "{TABLES}; {deploy}; ALTER TABLE t RENAME TO retired; CREATE TABLE t AS TABLE retired; {deploy}"
    ))
    .await;

    let events = events_of(&database, "UPDATE retired SET n = 1; UPDATE t SET n = 2").await;

    assert_eq!(events, [r#"t {"n":2,"_op":"update"}"#, r#"Named {"n":2,"name":"one"}"#]);
}

#[tokio::test]
async fn columns_that_no_rule_uses_can_be_added_with_defaults_and_retyped() {
    for table in ["", "PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF t DEFAULT"] {
        let database = store(&format!(
            "CREATE TABLE t (spare int, id int PRIMARY KEY, n int) {table}; CREATE TABLE log (n int);
             SELECT tidings.watch('t', columns => '{{n}}', old => true);
             SELECT tidings.notify_when('R', 't', 'AFTER INSERT OR UPDATE (n) OR DELETE', 'SELECT n',
                 'OLD.n IS NULL OR n > 0', action => 'INSERT INTO log VALUES (NEW.n)');
             ALTER TABLE t ADD x int NOT NULL DEFAULT 5; ALTER TABLE t ALTER spare TYPE text; ALTER TABLE t DROP spare"
        ))
        .await;
        let events = events_of(&database, "INSERT INTO t VALUES (1, 2)").await;
        assert_eq!(events.len(), 2, "{events:?}");
        assert!(events[0].starts_with(r#"t {"id":1,"n":2,"#) && events[1] == r#"R {"n":2}"#, "{events:?}");
    }
}

#[tokio::test]
async fn a_session_that_has_written_before_follows_columns_that_swap_names() {
    for table in ["", "PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF t DEFAULT"] {
        let database = store(&format!(
            r#"CREATE DOMAIN sure AS int NOT NULL; CREATE TABLE t (id int PRIMARY KEY, a sure, ", tidings_1.b" sure) {table};
             SELECT tidings.watch('t', old => true);
             SELECT tidings.notify_when('R', 't', 'AT COMMIT INSERT OR DELETE OR TRUNCATE', 'SELECT a::int', 'a IS DISTINCT FROM 2')"#
        ))
        .await;
        let writer = database.connect().await;
        let write = async || {
            for change in ["INSERT INTO t VALUES (1, 1, 2)", "UPDATE t SET id = 2", "DELETE FROM t", "TRUNCATE t"] {
                writer.batch_execute(change).await.unwrap();
            }
            take_events(&database).await
        };
        let before = write().await;
        assert_eq!(before.iter().filter(|event| *event == r#"R {"a":1}"#).count(), 2, "{before:?}");
        for _ in 0..2 {
            let swap = r#"ALTER TABLE t RENAME a TO c; ALTER TABLE t RENAME ", tidings_1.b" TO a;
                ALTER TABLE t RENAME c TO ", tidings_1.b""#;
            database.execute(swap).await;
            assert_eq!(write().await, before);
        }
    }
}

#[tokio::test]
async fn a_subquery_can_pass_on_the_changed_rows_columns_by_name() {
    let database = store(&format!(
        "{TABLES}; SELECT tidings.notify_when('S', 't', 'AFTER UPDATE',
             'WITH own AS (SELECT n, NEW.id) SELECT own.n, name FROM own JOIN names USING (id) ORDER BY own.n')"
    ))
    .await;
    assert_eq!(events_of(&database, "UPDATE t SET n = 2").await, [r#"S {"n":2,"name":"one"}"#]);
}
