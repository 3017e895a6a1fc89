//! Types that extend others.

use serde_json::json;
use tidings_model::{Attribute, EventType};
use tidings_tests::{Database, rows};

use super::rights::{assert_denied, author};
use super::{ADVERTISED, definition, events_of, run_while_locked, store};

fn declare(name: &str, attributes: &str, extends: &str) -> String {
    format!(
        "INSERT INTO tidings.notification_types (name, attributes, extends)
         VALUES ('{name}', nullif('{attributes}', ''), nullif('{extends}', ''));"
    )
}

fn change(name: &str, assignment: &str) -> String {
    format!("UPDATE tidings.notification_types SET {assignment} WHERE name = '{name}';")
}

async fn with_orders() -> Database {
    store(
        "CREATE TABLE orders (id int PRIMARY KEY, note text, due date);
         INSERT INTO tidings.notification_types (name, attributes, key) VALUES ('Order', 'id bigint, note text', '{id}')",
    )
    .await
}

async fn assert_refused(database: &Database, sql: &str, cause: &str) {
    let error = database.error(sql).await;
    assert_eq!(error.code().code(), "TD003", "{sql}\n{error}");
    assert!(error.to_string().contains(cause), "{sql}\n{error}");
}

#[tokio::test]
async fn a_subtype_is_the_version_that_a_broker_would_make_and_its_source_fills_inherited_attributes_first() {
    let database = with_orders().await;
    database.execute(&(declare("Rush", "due date", "Order") + &declare("Panic", "", "Rush"))).await;

    let order = EventType::parse("Order", "id bigint, note text", &["id"]).unwrap();
    let rush = order.subtype("Rush", Attribute::parse_list("due date").unwrap(), Vec::new()).unwrap();
    let panic = rush.subtype("Panic", Vec::new(), Vec::new()).unwrap();
    for expected in [order, rush, panic] {
        let advertised: EventType = serde_json::from_value(definition(&database, expected.name()).await).unwrap();
        assert_eq!(advertised, expected);
    }

    let rule = "SELECT tidings.notify_when('Panic', 'orders', 'AFTER INSERT', 'SELECT NEW.id, NEW.note, NEW.due');
        INSERT INTO orders VALUES (1, 'now', '2030-01-02')";
    assert_eq!(events_of(&database, rule).await, [r#"Panic {"id":1,"note":"now","due":"2030-01-02"}"#]);
    assert_eq!(definition(&database, "Panic").await["ancestors"], json!(["Order"]));
}

#[tokio::test]
async fn shortcuts_extend_a_type_whose_attributes_they_have() {
    let database = with_orders().await;
    let rush = |source| {
        format!("SELECT tidings.notify_when('Rush', 'orders', 'AFTER INSERT', '{source}', extends => 'Order');")
    };
    assert_refused(&database, &rush("SELECT NEW.id"), r#"lacks the attribute "note""#).await;
    assert_refused(&database, &rush("SELECT NEW.id, 1 AS note"), r#""note" is integer"#).await;

    let both = rush("SELECT NEW.note, NEW.id") + "SELECT tidings.watch('orders', extends => 'Order')";
    database.execute(&both).await;
    run_while_locked(&database, "orders", &both).await;
    for name in ["Rush", "orders"] {
        let definition = definition(&database, name).await;
        assert_eq!((&definition["extends"], &definition["key"]), (&json!("Order"), &json!(["id"])));
    }
    database.execute("SELECT tidings.watch('orders')").await;
    assert_eq!(definition(&database, "orders").await.get("extends"), None);
}

#[tokio::test]
async fn an_inferred_supertype_outlives_its_rule_until_its_subtypes_go() {
    let database =
        store("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (LIKE t); SELECT tidings.watch('t')").await;
    database.execute("SELECT tidings.watch('u', extends => 't'); SELECT tidings.unwatch('t')").await;
    assert_eq!(database.rows(ADVERTISED).await, ["t", "u"]);
    database.execute("SELECT tidings.unwatch('u')").await;
    assert!(database.rows(ADVERTISED).await.is_empty());
}

#[tokio::test]
async fn a_line_of_types_cannot_be_broken_or_closed() {
    let database = with_orders().await;
    database.execute(&(declare("Rush", "due date", "Order") + &declare("Other", "id bigint", ""))).await;
    let deep: String = (1..=32).map(|n| declare(&format!("T{n}"), "", &format!("T{}", n - 1))).collect();
    for (sql, cause) in [
        (declare("X", "a int", "Elsewhere"), "here too"),
        (declare("X", "a int", "X"), "its own supertype"),
        (change("Order", "extends = 'Rush'"), "would be its own supertype"),
        (declare("T0", "a int", "Other") + &deep, "more than 32"),
        ("DELETE FROM tidings.notification_types WHERE name = 'Order'".into(), "cannot be removed"),
        (change("Order", "name = 'Purchase'"), "renamed"),
        (change("Order", "extends = 'Other'"), "supertype cannot change"),
        (change("Order", "key = '{note}'"), "key cannot change"),
        (change("Order", "attributes = 'id bigint'"), r#""note" cannot be dropped"#),
        (change("Order", "attributes = 'id int, note text'"), r#""id" cannot be dropped or narrowed"#),
        (change("Order", "attributes = 'id bigint, note text, paid bool'"), "to its subtypes first"),
    ] {
        assert_refused(&database, &sql, cause).await;
    }
    database.execute(&change("Order", "attributes = 'id numeric, note text, due date'")).await;
    database.execute("DELETE FROM tidings.notification_types").await;
    assert!(database.rows(ADVERTISED).await.is_empty());
}

#[tokio::test]
async fn an_attribute_fits_in_the_database_just_when_it_does_at_a_broker() {
    let types = "smallint;int;bigint;real;float8;numeric;numeric(12,2);numeric(5,2);numeric(20);text;varchar;varchar(5);\
        varchar(9);char(5);char(9);time;time(2);timestamp;timestamp(3);timestamptz;interval;interval(2);date;int[];\
        bigint[];varchar(5)[];text[];jsonb;point;mood;mood[];size;quantity";
    let attributes: Vec<_> = types.split(';').enumerate().map(|(n, name)| format!("a{n} {name}")).collect();
    let own = "CREATE TYPE mood AS ENUM ('a'); CREATE TYPE size AS ENUM ('s'); CREATE DOMAIN quantity AS int;";
    let database = store(&format!("{own} {}", declare("All", &attributes.join(", "), ""))).await;
    let pairs = "SELECT jsonb_build_array(w, n, tidings._holds(w, n)) FROM tidings.notification_types,
        jsonb_array_elements(_definition -> 'attributes') AS w, jsonb_array_elements(_definition -> 'attributes') AS n";
    let pairs = database.rows(pairs).await;
    assert_eq!(pairs.len(), attributes.len().pow(2));
    for pair in pairs {
        let (wide, narrow, fits): (serde_json::Value, serde_json::Value, bool) = serde_json::from_str(&pair).unwrap();
        let [wide, narrow] = [wide, narrow].map(|mut attribute| {
            attribute["name"] = "a".into();
            EventType::new("T", vec![serde_json::from_value(attribute).unwrap()], Vec::new()).unwrap()
        });
        assert_eq!(fits, wide.check_replaces(&narrow).is_ok(), "{pair}");
    }
}

#[tokio::test]
async fn only_a_types_owner_and_the_installer_may_extend_it() {
    let database = store("").await;
    let (ann, bob) = (author(&database, "ann").await, author(&database, "bob").await);
    rows(&ann, &(declare("Paid", "id int", "") + &declare("Refunded", "why text", "Paid"))).await;
    assert_denied(&bob, &[&declare("Forged", "", "Paid"), "SELECT tidings.watch('bob', extends => 'Paid')"]).await;
    database.execute(&declare("Audited", "", "Paid")).await;
    rows(&ann, &change("Paid", "attributes = 'id bigint'")).await;
}
