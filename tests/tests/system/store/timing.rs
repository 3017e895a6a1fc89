//! When a rule fires, and in which order.

use super::{COMPILED, events_of, run_while_locked, store, take_events};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, v int)";

/// The types of these events.
fn types(events: &[String]) -> Vec<&str> {
    events.iter().map(|event| event.split(" {").next().unwrap()).collect()
}

#[tokio::test]
async fn each_timing_sees_the_database_of_its_moment() {
    let database = store(&format!(
        "{TABLE}; SELECT tidings.notify_when(timing, 't', timing || ' INSERT', 'SELECT count(*) AS n FROM t', 'id = 1')
         FROM unnest('{{AT COMMIT,AFTER,BEFORE}}'::text[]) AS timing"
    ))
    .await;

    let events = events_of(&database, "INSERT INTO t VALUES (1), (2); INSERT INTO t VALUES (3)").await;

    assert_eq!(events, [r#"BEFORE {"n":0}"#, r#"AFTER {"n":2}"#, r#"AT COMMIT {"n":3}"#]);
}

#[tokio::test]
async fn a_condition_at_commit_is_tested_at_commit_on_every_partition() {
    let database = store(
        "CREATE TABLE t (id int) PARTITION BY LIST (id); CREATE TABLE lines (id int);
         SELECT tidings.notify_when('Empty', 't', 'at commit insert', 'SELECT id',
            'NOT EXISTS (SELECT FROM lines WHERE id = NEW.id)');
         CREATE TABLE rest PARTITION OF t DEFAULT",
    )
    .await;

    let events = events_of(&database, "INSERT INTO t VALUES (1), (2); INSERT INTO lines VALUES (1)").await;

    assert_eq!(events, [r#"Empty {"id":2}"#]);
}

#[tokio::test]
async fn a_before_rule_neither_changes_nor_suppresses_the_row() {
    for (condition, events) in
        [("true", 4), ("NEW IS NULL AND OLD IS NULL", 0), ("(SELECT false)", 0), ("v / 0 = 1", 0)]
    {
        let on_error = if condition.contains('/') { "skip" } else { "abort" };
        let database = store(&format!(
            "{TABLE}; ALTER TABLE t ADD twice int GENERATED ALWAYS AS (v * 2) STORED;
             SELECT tidings.notify_when('T', 't', 'BEFORE INSERT OR UPDATE OR DELETE', 'SELECT id', '{condition}',
                on_error => '{on_error}')"
        ))
        .await;

        let writes = "INSERT INTO t VALUES (1, 1), (2, 2); UPDATE t SET v = 5 WHERE id = 1; DELETE FROM t WHERE id = 2";

        assert_eq!(events_of(&database, writes).await.len(), events, "{condition}");
        assert_eq!(database.rows("TABLE t").await, ["1|5|10"], "{condition}");
        let error = database.error("SELECT tidings.notify_when('G', 't', 'BEFORE INSERT', 'SELECT twice')").await;
        assert!(error.message().contains("twice is generated"), "{error}");
    }
}

#[tokio::test]
async fn truncate_fires_once_at_each_timing() {
    let database = store(&format!(
        "{TABLE}; INSERT INTO t VALUES (1), (2);
         SELECT tidings.notify_when(timing, 't', timing || ' TRUNCATE OR DELETE', 'SELECT count(*) AS n, TG_OP FROM t')
         FROM unnest('{{AT COMMIT,AFTER,BEFORE}}'::text[]) AS timing"
    ))
    .await;

    let events = events_of(&database, "TRUNCATE t; INSERT INTO t VALUES (3)").await;

    let expected = [("BEFORE", 2), ("AFTER", 0), ("AT COMMIT", 1)];
    assert_eq!(events, expected.map(|(timing, n)| format!(r#"{timing} {{"n":{n},"tg_op":"TRUNCATE"}}"#)));
    let error = database.error("SELECT tidings.notify_when('Row', 't', 'AFTER TRUNCATE', 'SELECT id')").await;
    assert_eq!(error.message(), "rule \"Row\": TRUNCATE has no row");
    run_while_locked(&database, "t", "UPDATE tidings.rules SET event = event").await;
    assert_eq!(database.rows(&format!("DELETE FROM tidings.rules; {COMPILED}")).await, ["0|0"]);
}

#[tokio::test]
async fn a_cascading_truncate_is_one_event_for_each_watched_table() {
    let database = store(
        "CREATE DOMAIN required AS int NOT NULL; CREATE TABLE parent (id required PRIMARY KEY);
         CREATE TABLE child (id int REFERENCES parent) PARTITION BY LIST (id);
         CREATE TABLE one PARTITION OF child FOR VALUES IN (1); CREATE TABLE rest PARTITION OF child DEFAULT;
         SELECT tidings.watch('parent'), tidings.watch('child')",
    )
    .await;

    let events = events_of(&database, "TRUNCATE parent CASCADE").await;

    assert_eq!(events, [r#"parent {"id":null,"_op":"truncate"}"#, r#"child {"id":null,"_op":"truncate"}"#]);
    assert_eq!(events_of(&database, "TRUNCATE one").await, [""; 0], "the other partitions keep their rows");
}

#[tokio::test]
async fn a_changed_key_is_a_delete_and_an_insert_even_after_a_rename() {
    let database = store(&format!(
        "{TABLE}; INSERT INTO t VALUES (1, 5); SELECT tidings.watch('t');
         ALTER TABLE t RENAME id TO number; UPDATE tidings.rules SET priority = 1"
    ))
    .await;

    let events = events_of(&database, "UPDATE t SET number = 2, v = 6; UPDATE t SET number = 2, v = 7").await;

    let expected = [(1, 5, "delete"), (2, 6, "insert"), (2, 7, "update")];
    assert_eq!(events, expected.map(|(id, v, op)| format!(r#"t {{"id":{id},"v":{v},"_op":"{op}"}}"#)));
}

#[tokio::test]
async fn rules_fire_by_priority_and_then_by_their_whole_names() {
    let database = store("CREATE TABLE t (id int) PARTITION BY LIST (id); CREATE TABLE p PARTITION OF t DEFAULT").await;
    let long = "x".repeat(70);
    let (first, second) = (format!("{long}a"), format!("{long}b"));
    let order =
        [(-9, "z"), (0, "a"), (0, "a !"), (0, "a b"), (0, "az"), (0, "aé"), (0, &first), (0, &second), (10, "A")];

    for (priority, name) in order.iter().rev() {
        let sql =
            format!("SELECT tidings.notify_when('{name}', 't', 'AFTER INSERT', 'SELECT id', priority => {priority})");
        database.execute(&sql).await;
    }

    assert_eq!(types(&events_of(&database, "INSERT INTO t VALUES (1)").await), order.map(|(_, name)| name));
}

#[tokio::test]
async fn a_watch_waits_for_a_rule_of_lower_priority() {
    let database = store(&format!(
        "{TABLE}; SELECT tidings.watch('t'), tidings.notify_when('R', 't', 'AFTER INSERT', 'SELECT id', priority => -1)"
    ))
    .await;
    assert_eq!(types(&events_of(&database, "INSERT INTO t VALUES (1), (2)").await), ["R", "t", "R", "t"]);

    let sql = "UPDATE tidings.rules SET priority = 1 WHERE name = 'R'; INSERT INTO t VALUES (3), (4)";

    assert_eq!(types(&events_of(&database, sql).await), ["t", "t", "R", "R"]);
}

#[tokio::test]
async fn many_rules_send_many_types() {
    let database = store(&format!(
        "{TABLE}; INSERT INTO tidings.notification_types VALUES ('A', 'n int'), ('B', 'n int');
         INSERT INTO tidings.rules (name, relation, event)
         VALUES ('r1', 't', 'AFTER INSERT'), ('r2', 't', 'AFTER INSERT');
         INSERT INTO tidings.rule_notifications
         VALUES ('r2', 'B', 'VALUES (3), (4)'), ('r2', 'A', 'SELECT 5 WHERE false'),
            ('r1', 'A', 'SELECT 1'), ('r1', 'B', 'SELECT 2')"
    ))
    .await;

    let events = events_of(&database, "INSERT INTO t VALUES (1)").await;

    assert_eq!(events, [r#"A {"n":1}"#, r#"B {"n":2}"#, r#"B {"n":3}"#, r#"B {"n":4}"#]);
}

#[tokio::test]
async fn a_rule_fires_only_during_its_period() {
    let define =
        "SELECT tidings.notify_when(name, 't', 'AFTER INSERT', 'SELECT id', active_during => period::tstzrange)
        FROM (VALUES ('Past', '(,2001-02-03Z)'), ('Now', '[2001-02-03Z,2999-01-01Z)'), ('Later', '[2999-01-01Z,)'),
            ('Never', 'empty')) AS periods (name, period)";
    let database = store(&format!("{TABLE}; {define}")).await;

    assert_eq!(types(&events_of(&database, "INSERT INTO t VALUES (1)").await), ["Now"]);
    run_while_locked(&database, "t", &format!("SET TimeZone = 'Asia/Tokyo'; SET DateStyle = German; {define}")).await;
}

#[tokio::test]
async fn only_rules_that_ask_for_it_fire_on_a_replica() {
    let database = store(
        "CREATE TABLE t (id int) PARTITION BY LIST (id); CREATE TABLE one PARTITION OF t FOR VALUES IN (1);
         SELECT tidings.watch('t', on_replica => true), tidings.notify_when('Origin', 't', 'AFTER INSERT', 'SELECT id');
         CREATE TABLE rest PARTITION OF t DEFAULT",
    )
    .await;

    let writes = "SET session_replication_role = replica; INSERT INTO t VALUES (1), (2); TRUNCATE t";
    tidings_tests::rows(&database.connect_as_superuser().await, writes).await;

    assert_eq!(types(&take_events(&database).await), ["t", "t", "t"]);
}

#[tokio::test]
async fn the_shortcuts_advertise_what_a_type_publishes() {
    let database = store(&format!(
        "{TABLE}; SELECT tidings.watch('t', publishes => 'v IS NULL'),
            tidings.notify_when('Big', 't', 'AFTER INSERT', 'SELECT v', 'v > 9', publishes => 'v > 9')"
    ))
    .await;
    let advertised = "SELECT publishes FROM tidings._advertisements ORDER BY version";
    assert_eq!(database.rows(advertised).await, ["v IS NULL", "v > 9"]);

    database.execute("SELECT tidings.watch('t')").await;

    assert_eq!(database.rows(advertised).await, ["NULL", "v > 9"]);
}

#[tokio::test]
async fn a_rule_at_commit_fires_what_is_pending_before_it_is_changed_or_removed() {
    let database = store(TABLE).await;
    let define =
        "SELECT tidings.notify_when('C', 't', 'AT COMMIT INSERT OR TRUNCATE', 'SELECT TG_OP AS op', enabled => true)";
    for change in [
        "UPDATE tidings.rules SET priority = 5",
        "UPDATE tidings.rules SET enabled = false",
        "UPDATE tidings.rule_notifications SET source = 'SELECT lower(TG_OP)'",
        "SELECT tidings.notify_when('C', 't', 'AFTER DELETE', 'SELECT OLD.id')",
        "SELECT tidings.drop_rule('C')",
        "TRUNCATE tidings.rules CASCADE",
    ] {
        database.execute(define).await;

        let events =
            events_of(&database, &format!("BEGIN; TRUNCATE t; INSERT INTO t VALUES (1); {change}; COMMIT")).await;

        assert_eq!(events, [r#"C {"op":"TRUNCATE"}"#, r#"C {"op":"INSERT"}"#], "{change}");
    }
}

#[tokio::test]
async fn a_rule_at_commit_still_waits_for_the_commit_once_changed_or_ranked_again() {
    let define =
        |name| format!("SELECT tidings.notify_when('{name}', 't', 'AT COMMIT INSERT', 'SELECT count(*) AS n FROM t')");
    let database = store(&format!("{TABLE}; {}", define("x b"))).await;

    let ranked = format!("INSERT INTO t VALUES (1); {}; INSERT INTO t VALUES (2)", define("x a"));
    assert_eq!(events_of(&database, &ranked).await, [r#"x b {"n":2}"#, r#"x a {"n":2}"#, r#"x b {"n":2}"#]);

    let changed = "SELECT tidings.drop_rule('x a'); INSERT INTO t VALUES (3); UPDATE tidings.rules SET priority = 1;
        INSERT INTO t VALUES (4); INSERT INTO t VALUES (5)";
    assert_eq!(events_of(&database, changed).await, [r#"x b {"n":3}"#, r#"x b {"n":5}"#, r#"x b {"n":5}"#]);
}
