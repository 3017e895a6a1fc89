//! `notify_when`, `watch`, and undoing them.

use serde_json::json;

use super::{ADVERTISED, COMPILED, definition, events_of, run_while_locked, store};

const SHOP: &str =
    "CREATE TABLE customers (id int PRIMARY KEY, name varchar(20)); INSERT INTO customers VALUES (1, 'Ann');
    CREATE TABLE orders (id bigint PRIMARY KEY, total numeric(10,2), customer_id int)";

const BIG_ORDER: &str = "SELECT tidings.notify_when(type => 'BigOrder', relation => 'orders', event => 'AFTER INSERT',
    condition => 'NEW.total > 1000', key => '{id}',
    source => 'SELECT NEW.id, NEW.total, c.name AS Customer FROM customers c WHERE c.id = NEW.customer_id')";

#[tokio::test]
async fn notify_when_infers_the_type_from_the_source() {
    let database = store(&format!("{SHOP}; {BIG_ORDER}")).await;

    let events = events_of(&database, "INSERT INTO orders VALUES (1, 5, 1), (2, 2000, 1)").await;

    assert_eq!(events, [r#"BigOrder {"id":2,"total":2000.00,"customer":"Ann"}"#]);
    let attributes = json!([
        {"name": "id", "type": "bigint"},
        {"name": "total", "type": "numeric(10,2)"},
        {"name": "customer", "type": "character varying(20)"},
    ]);
    let expected = json!({"name": "BigOrder", "attributes": attributes, "key": ["id"]});
    assert_eq!(definition(&database, "BigOrder").await, expected);
}

#[tokio::test]
async fn deploying_the_same_definitions_again_takes_no_lock() {
    let deploy = format!("{BIG_ORDER}; SELECT tidings.watch('orders', old => true)");
    let database = store(&format!("{SHOP}; {deploy}")).await;

    run_while_locked(&database, "orders, customers, tidings._outbox_0", &deploy).await;

    assert_eq!(events_of(&database, "INSERT INTO orders VALUES (2, 2000, 1)").await.len(), 2);
}

#[tokio::test]
async fn changed_arguments_redefine_the_rule_and_its_type() {
    let database = store(&format!("{SHOP}; {BIG_ORDER}")).await;

    let sql = "SELECT tidings.notify_when('BigOrder', 'orders', 'AFTER DELETE', 'SELECT OLD.total');
        INSERT INTO orders VALUES (1, 2000, 1); DELETE FROM orders;
        SELECT tidings.notify_when('Joined', 'customers', 'AFTER INSERT', 'SELECT name', name => 'BigOrder');
        INSERT INTO customers VALUES (2, 'Bo'); INSERT INTO orders VALUES (1, 2000, 1); DELETE FROM orders";

    assert_eq!(events_of(&database, sql).await, [r#"BigOrder {"total":2000.00}"#, r#"Joined {"name":"Bo"}"#]);
    assert_eq!(database.rows(ADVERTISED).await, ["Joined"]);
}

#[tokio::test]
async fn deploying_again_does_not_switch_a_rule_back_on() {
    let database = store(&format!("{SHOP}; {BIG_ORDER}; UPDATE tidings.rules SET enabled = false")).await;

    run_while_locked(&database, "orders", BIG_ORDER).await;

    assert_eq!(events_of(&database, "INSERT INTO orders VALUES (2, 2000, 1)").await, [""; 0]);
}

#[tokio::test]
async fn an_inferred_type_goes_with_its_last_rule_and_a_declared_one_stays() {
    let database = store(&format!(
        "{SHOP}; INSERT INTO tidings.notification_types (name, attributes) VALUES ('Declared', 'orderId text');
         SELECT tidings.notify_when('Declared', 'orders', 'AFTER INSERT', 'SELECT id');
         SELECT tidings.notify_when('Shared', 'orders', 'AFTER INSERT', 'SELECT id', name => 'first');
         SELECT tidings.notify_when('Shared', 'orders', 'AFTER INSERT', 'SELECT -id', name => 'second')"
    ))
    .await;
    let expected = [r#"Declared {"orderId":"1"}"#, r#"Shared {"id":1}"#, r#"Shared {"id":-1}"#];
    assert_eq!(events_of(&database, "INSERT INTO orders VALUES (1)").await, expected);

    database.execute("SELECT tidings.drop_rule('Declared'), tidings.drop_rule('first')").await;
    assert_eq!(database.rows(ADVERTISED).await, ["Declared", "Shared"]);
    database.execute("SELECT tidings.drop_rule('second'), tidings.drop_rule('second', if_exists => true)").await;
    assert_eq!(database.rows(ADVERTISED).await, ["Declared"]);
    assert_eq!(database.rows(COMPILED).await, ["0|0"]);
}

#[tokio::test]
async fn watch_publishes_every_change_keyed_by_the_primary_key() {
    let database = store("CREATE TABLE t (a int, b int, v text, PRIMARY KEY (b, a)); SELECT tidings.watch('t')").await;

    let events = events_of(&database, "INSERT INTO t VALUES (1, 2, 'x'); UPDATE t SET v = 'y'; DELETE FROM t").await;

    let expected = [
        r#"t {"a":1,"b":2,"v":"x","_op":"insert"}"#,
        r#"t {"a":1,"b":2,"v":"y","_op":"update"}"#,
        r#"t {"a":1,"b":2,"v":"y","_op":"delete"}"#,
    ];
    assert_eq!(events, expected);
    assert_eq!(definition(&database, "t").await["key"], json!(["b", "a"]));
}

#[tokio::test]
async fn watch_takes_a_type_columns_and_old_values() {
    let database = store(
        "CREATE TABLE t (id int PRIMARY KEY, v int, secret text); SELECT tidings.watch('t');
         SELECT tidings.watch('t', type => 'Changed', columns => '{V}', old => true)",
    )
    .await;

    let writes = "INSERT INTO t VALUES (1, 10, 's'); UPDATE t SET secret = 'z'; UPDATE t SET v = 11";
    let expected = [
        r#"Changed {"id":1,"v":10,"_op":"insert","old_id":null,"old_v":null}"#,
        r#"Changed {"id":1,"v":11,"_op":"update","old_id":1,"old_v":10}"#,
    ];
    assert_eq!(events_of(&database, writes).await, expected);
    assert_eq!(database.rows(ADVERTISED).await, ["Changed"]);
    database.execute("ALTER TABLE t DROP secret").await;
}

#[tokio::test]
async fn a_column_added_later_is_published_only_after_another_watch() {
    let database = store("CREATE TABLE t (id int); SELECT tidings.watch('t'); ALTER TABLE t ADD v int").await;

    let sql = "INSERT INTO t VALUES (1, 1); SELECT tidings.watch('t'); INSERT INTO t VALUES (2, 2)";

    assert_eq!(events_of(&database, sql).await, [r#"t {"id":1,"_op":"insert"}"#, r#"t {"id":2,"v":2,"_op":"insert"}"#]);
}

#[tokio::test]
async fn a_table_of_the_same_name_in_another_schema_needs_a_type_of_its_own() {
    let database =
        store("CREATE TABLE t (id int); CREATE SCHEMA s; CREATE TABLE s.t (id int); SELECT tidings.watch('t')").await;

    for sql in ["SELECT tidings.watch('s.t')", "SET search_path = s; SELECT tidings.watch('t')"] {
        assert!(database.error(sql).await.hint().unwrap().contains("type =>"), "{sql}");
    }
}

#[tokio::test]
async fn unwatch_removes_the_rule_and_the_type_even_after_a_rename_or_a_drop() {
    for (change, name) in [("", "t"), ("ALTER TABLE t RENAME TO u", "u"), ("DROP TABLE t CASCADE", "t")] {
        let database = store(&format!("CREATE TABLE t (id int); SELECT tidings.watch('t'); {change}")).await;

        database.execute(&format!("SELECT tidings.unwatch('{name}')")).await;

        assert_eq!(database.rows(COMPILED).await, ["0|0"], "{change}");
        assert_eq!(database.rows(ADVERTISED).await, [""; 0], "{change}");
    }
}

#[tokio::test]
async fn the_examples_in_the_reference_work() {
    let database = store(&format!(
        "{SHOP}; CREATE TABLE products (productId varchar, unitsInStock int, threshold int);
         CREATE TABLE purchases (product varchar); INSERT INTO products VALUES ('NES206', 500, 400)"
    ))
    .await;
    for block in include_str!("../../../../docs/rules-reference.md").split("```sql").skip(1) {
        database.execute(block.split_once("```").unwrap().0).await;
    }

    let events =
        events_of(&database, "INSERT INTO orders VALUES (1, 2000, 1); UPDATE products SET unitsInStock = 3").await;

    let expected = [
        r#"orders {"id":1,"total":2000.00,"customer_id":1,"_op":"insert"}"#,
        r#"BigOrder {"id":1,"total":2000.00,"customer":"Ann"}"#,
        r#"ProductBelowThreshold {"productId":"NES206","unitsInStock":3}"#,
    ];
    assert_eq!(events, expected);
}
