//! What rows in the store's three tables mean.

use serde_json::json;
use tidings_tests::rows;

use super::{ADVERTISED, COMPILED, definition, events_of, run_while_locked, store, take_events};

const ONE_RULE: &str = "CREATE TABLE t (id int, n int);
    INSERT INTO tidings.notification_types (name, attributes) VALUES ('T', 'id int');
    INSERT INTO tidings.rules (name, relation, event) VALUES ('R', 't', 'AFTER INSERT');
    INSERT INTO tidings.rule_notifications (rule, type, source) VALUES ('R', 'T', 'SELECT NEW.id')";

#[tokio::test]
async fn the_low_stock_rule_fires_when_stock_crosses_the_threshold() {
    let database = store(
        "CREATE TABLE products (productId varchar PRIMARY KEY, unitsInStock int, threshold int);
         INSERT INTO products VALUES ('NES206', 500, 400);
         INSERT INTO tidings.notification_types (name, attributes)
         VALUES ('ProductBelowThreshold', 'productId varchar, unitsInStock int, dateTime timestamp');
         INSERT INTO tidings.rules (name, relation, event, condition)
         VALUES ('R1', 'products', 'AFTER UPDATE (threshold, unitsInStock)',
                 'OLD.unitsInStock >= threshold AND NEW.unitsInStock < threshold');
         INSERT INTO tidings.rule_notifications (rule, type, source)
         VALUES ('R1', 'ProductBelowThreshold', 'SELECT NEW.productId, NEW.unitsInStock, now()')",
    )
    .await;

    let now = database
        .rows(
            "SET TimeZone = 'Asia/Tokyo'; UPDATE products SET unitsInStock = 450;
             UPDATE products SET unitsInStock = 342; UPDATE products SET unitsInStock = 300;
             SELECT to_json(now() AT TIME ZONE 'UTC')",
        )
        .await;

    let data = format!(r#"{{"productId":"NES206","unitsInStock":342,"dateTime":{}}}"#, now[0]);
    assert_eq!(take_events(&database).await, [format!("ProductBelowThreshold {data}")]);
}

#[tokio::test]
async fn conditions_select_rows() {
    let database = store(&format!(
        "{ONE_RULE}; CREATE TABLE limits (id int, most int); INSERT INTO limits VALUES (1, 15), (2, 15);
         CREATE FUNCTION is_listed(int) RETURNS boolean LANGUAGE plpgsql
            AS 'BEGIN RETURN $1 IN (SELECT id FROM limits); END'"
    ))
    .await;
    let cases: &[(&str, &[i32])] = &[
        ("n > 10", &[2]),
        ("SELECT NEW.n IS NULL;", &[3]),
        ("(SELECT max(most) FROM limits) > n", &[1]),
        ("n > (SELECT most FROM limits WHERE id = NEW.id)", &[2]),
        ("SELECT count(*) = 0 FROM limits l WHERE l.id = NEW.id", &[3]),
        ("SELECT most > n FROM limits", &[1]),
        ("SELECT true WHERE n = 20", &[2]),
        ("is_listed(id)", &[1, 2]),
        ("to_jsonb(NEW) @> '{\"n\": 10}' AND TG_OP = 'INSERT'", &[1]),
        ("NEW IS NOT NULL", &[1, 2]),
        ("/* ) /* ; */ ' */ $x$ ); $x$ || E'\\')' || ';' <> '' AND id = 3 -- )", &[3]),
        (" ", &[1, 2, 3]),
    ];
    for (condition, ids) in cases {
        database.execute(&format!("UPDATE tidings.rules SET condition = $text${condition}$text$")).await;
        let write = "SET search_path = ''; INSERT INTO public.t VALUES (1, 10), (2, 20), (3, NULL)";
        let expected: Vec<_> = ids.iter().map(|id| format!(r#"T {{"id":{id}}}"#)).collect();
        assert_eq!(events_of(&database, write).await, expected, "{condition}");
    }
}

#[tokio::test]
async fn a_bare_column_is_the_old_rows_on_delete_and_a_missing_row_is_null() {
    let database = store("CREATE TABLE t (n int)").await;
    for condition in ["n > 1 AND OLD.n IS DISTINCT FROM 9", "(SELECT n > 1)"] {
        let sql = format!(
            "SELECT tidings.notify_when('T', 't', 'after insert or update or delete',
                'SELECT n, OLD.n AS o, NEW.n AS w', '{condition}');
             INSERT INTO t VALUES (1), (2); UPDATE t SET n = 3 WHERE n = 2; DELETE FROM t"
        );
        let expected = [r#"T {"n":2,"o":null,"w":2}"#, r#"T {"n":3,"o":2,"w":3}"#, r#"T {"n":3,"o":3,"w":null}"#];
        assert_eq!(events_of(&database, &sql).await, expected, "{condition}");
    }
}

#[tokio::test]
async fn a_column_list_means_that_a_value_changed() {
    let database = store(
        "CREATE TABLE t (id int, n numeric, other int); INSERT INTO t VALUES (1, 1, 0);
         SELECT tidings.notify_when('T', 't', 'AFTER UPDATE (n)', 'SELECT NEW.n');
         CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n := 7; RETURN NEW; END';
         CREATE TRIGGER meddle BEFORE UPDATE ON t FOR EACH ROW WHEN (NEW.other = 2) EXECUTE FUNCTION meddle()",
    )
    .await;

    let updates = "UPDATE t SET n = 1.00; UPDATE t SET other = 1; UPDATE t SET n = NULL; UPDATE t SET other = 2";
    assert_eq!(events_of(&database, updates).await, [r#"T {"n":null}"#, r#"T {"n":7}"#]);
}

#[tokio::test]
async fn each_row_of_a_source_is_an_event() {
    let database = store(&format!(
        "{ONE_RULE}; CREATE TABLE lines (id int, line int); INSERT INTO lines VALUES (2, 20), (2, 21), (3, 30);
         UPDATE tidings.rule_notifications SET source = 'SELECT line FROM lines WHERE id = NEW.id ORDER BY line DESC'"
    ))
    .await;

    assert_eq!(events_of(&database, "INSERT INTO t VALUES (1), (2)").await, [r#"T {"id":21}"#, r#"T {"id":20}"#]);
}

#[tokio::test]
async fn columns_are_cast_as_in_an_assignment() {
    let database = store(
        "CREATE TABLE t (x numeric, s text);
         INSERT INTO tidings.notification_types (name, attributes)
         VALUES ('T', 'i int, r numeric(4, 1), t text, s varchar(3), none int, day date');
         SELECT tidings.notify_when('T', 't', 'AFTER INSERT', $$SELECT x, x, x, s, NULL, '2005-01-14'$$)",
    )
    .await;

    let expected = r#"T {"i":3,"r":2.6,"t":"2.55","s":"abc","none":null,"day":"2005-01-14"}"#;
    assert_eq!(events_of(&database, "INSERT INTO t VALUES (2.55, 'abc')").await, [expected]);
    assert_eq!(database.error("INSERT INTO t VALUES (1, 'abcd')").await.code().code(), "22001");
}

#[tokio::test]
async fn rules_fire_by_priority_then_name_and_send_their_notifications_in_order() {
    let database = store(
        "CREATE TABLE t (id int);
         INSERT INTO tidings.notification_types (name, attributes) VALUES ('Y', 'r text'), ('X', 'r text');
         INSERT INTO tidings.rules (name, relation, event, priority) VALUES ('ab', 't', 'AFTER INSERT', 2),
            ('a', 't', 'AFTER INSERT', 2), ('late', 't', 'AFTER INSERT', 10), ('z', 't', 'AFTER INSERT', -1);
         INSERT INTO tidings.rule_notifications SELECT name, 'Y', format('SELECT %L', name) FROM tidings.rules;
         INSERT INTO tidings.rule_notifications VALUES ('a', 'X', 'SELECT ''a''')",
    )
    .await;

    let expected = [r#"Y {"r":"z"}"#, r#"Y {"r":"a"}"#, r#"X {"r":"a"}"#, r#"Y {"r":"ab"}"#, r#"Y {"r":"late"}"#];
    assert_eq!(events_of(&database, "INSERT INTO t VALUES (1)").await, expected);
}

#[tokio::test]
async fn a_change_to_the_store_takes_effect_in_its_transaction_and_rolls_back_with_it() {
    let database = store(ONE_RULE).await;

    let sql = "INSERT INTO t VALUES (1); UPDATE tidings.rules SET enabled = false;
        INSERT INTO t VALUES (2); UPDATE tidings.rules SET enabled = true;
        INSERT INTO t VALUES (3); COMMIT;
        BEGIN; DELETE FROM tidings.rules; ROLLBACK;
        INSERT INTO t VALUES (4); DELETE FROM tidings.rules; INSERT INTO t VALUES (5)";

    assert_eq!(events_of(&database, sql).await, [r#"T {"id":1}"#, r#"T {"id":3}"#, r#"T {"id":4}"#]);
    assert_eq!(database.rows(COMPILED).await, ["0|0"]);
    assert_eq!(database.rows("SELECT count(*) FROM tidings.rule_notifications").await, ["0"]);
}

#[tokio::test]
async fn a_rule_can_move_to_another_table_and_rules_and_types_can_be_renamed() {
    let database = store(&format!("{ONE_RULE}; CREATE TABLE u (id int)")).await;

    let sql = "UPDATE tidings.rules SET name = 'S', relation = 'u'; UPDATE tidings.notification_types SET name = 'U';
        INSERT INTO t VALUES (1); INSERT INTO u VALUES (2)";

    assert_eq!(events_of(&database, sql).await, [r#"U {"id":2}"#]);
    assert_eq!(database.rows("SELECT rule, type FROM tidings.rule_notifications").await, ["S|U"]);
    assert_eq!(database.rows(ADVERTISED).await, ["U"]);
}

#[tokio::test]
async fn an_update_that_changes_nothing_takes_no_lock_on_the_table() {
    let database = store(ONE_RULE).await;

    let sql = "UPDATE tidings.rules SET event = event; UPDATE tidings.rule_notifications SET source = source;
        UPDATE tidings.notification_types SET attributes = 'id integer'";
    run_while_locked(&database, "t", sql).await;
}

#[tokio::test]
async fn truncating_the_store_leaves_no_trigger() {
    for (tables, advertised) in [
        ("tidings.rules", &["T"][..]),
        ("tidings.rule_notifications", &["T"]),
        ("tidings.notification_types, tidings.rules", &[]),
        ("tidings.notification_types, tidings.rule_notifications, tidings.rules", &[]),
    ] {
        let database = store(&format!("{ONE_RULE}; TRUNCATE {tables}")).await;
        assert!(database.rows(COMPILED).await[0].starts_with("0|"), "{tables}");
        assert_eq!(database.rows(ADVERTISED).await, advertised, "{tables}");
    }
}

#[tokio::test]
async fn a_changed_type_is_a_new_version_and_earlier_events_keep_theirs() {
    let database = store(&format!("{ONE_RULE}; INSERT INTO t VALUES (1, 10)")).await;

    database
        .execute(
            "WITH source AS (UPDATE tidings.rule_notifications SET source = 'SELECT id, n')
             UPDATE tidings.notification_types SET attributes = 'id int, Count bigint', key = '{id}';
             INSERT INTO t VALUES (2, 20)",
        )
        .await;

    let attributes = json!([{"name": "id", "type": "integer"}, {"name": "Count", "type": "bigint"}]);
    assert_eq!(definition(&database, "T").await, json!({"name": "T", "attributes": attributes, "key": ["id"]}));
    let sql = "SELECT data, jsonb_array_length(definition -> 'attributes')
        FROM tidings._outbox_0 JOIN tidings._type_versions ON id = version ORDER BY serial";
    assert_eq!(database.rows(sql).await, [r#"{"id":1}|1"#, r#"{"id":2,"Count":20}|2"#]);

    database.execute("DELETE FROM tidings.rules; DELETE FROM tidings.notification_types").await;
    assert_eq!(database.rows(ADVERTISED).await, [""; 0]);
    assert_eq!(take_events(&database).await.len(), 2);
}

#[tokio::test]
async fn a_writer_locks_only_the_table_of_the_ring_that_the_slot_names() {
    let database = store(ONE_RULE).await;
    let writer = database.connect().await;

    for slot in [1, 2, 0] {
        database.execute("SELECT nextval('tidings._slot')").await;
        let sql = "INSERT INTO t VALUES (1); SELECT relation::regclass FROM pg_locks
            WHERE pid = pg_backend_pid() AND relation::regclass::text ~ '_outbox_.$'";
        assert_eq!(rows(&writer, sql).await, [format!("tidings._outbox_{slot}")]);
    }
}

#[tokio::test]
async fn a_transaction_that_missed_a_change_to_the_store_cannot_change_it() {
    let database = store(ONE_RULE).await;
    let late = database.connect().await;
    rows(&late, "BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE tidings.rules").await;
    database.execute("UPDATE tidings.notification_types SET attributes = 'id bigint'").await;

    let error = super::refusal(&late, "UPDATE tidings.rules SET priority = 1").await;

    assert_eq!(error.code().code(), "40001");
}
