//! A wrong rule or type is refused when it is defined, with its place and what to do.

use tidings_model::filter::Filter;
use tokio_postgres::error::DbError;

use super::{ADVERTISED, events_of, store};

const SHOP: &str = "CREATE TABLE orders (id int, total numeric, note text); CREATE TABLE customers (id int, name text);
    CREATE VIEW big AS TABLE orders;
    INSERT INTO tidings.notification_types (name, attributes) VALUES ('Order', 'id int, total numeric');
    INSERT INTO tidings.rules (name, relation, event) VALUES ('R', 'orders', 'AFTER INSERT');
    INSERT INTO tidings.rule_notifications VALUES ('R', 'Order', 'SELECT id, total')";

/// Checks an error against a one-line text in which `«` and `»` mark what should be underlined.
#[track_caller]
fn assert_points_at(error: &DbError, marked: &str, hint: &str) {
    let (before, rest) = marked.split_once('«').unwrap();
    let width = rest.split_once('»').unwrap().0.chars().count().max(1);
    let column = before.chars().count();
    let picture =
        format!("at character {}:\n  {}\n  {}{}", column + 1, unmarked(marked), " ".repeat(column), "^".repeat(width));
    assert!(error.detail().is_some_and(|detail| detail.ends_with(&picture)), "{marked}\n{error}");
    assert!(error.hint().is_some_and(|given| given.contains(hint)), "{marked}\n{error}");
}

fn unmarked(marked: &str) -> String {
    marked.replace(['«', '»'], "")
}

#[tokio::test]
async fn a_wrong_rule_is_refused_with_its_place_and_a_suggestion() {
    let database = store(SHOP).await;
    let cases = [
        ("relation", "«ordrs»", "Did you mean orders?"),
        ("event", "AFTER «UPDAT»", "Did you mean UPDATE?"),
        ("event", "«INSERT»", "AFTER INSERT"),
        ("event", "AFTER UPDATE (id, «totl»)", "Did you mean total?"),
        ("event", "AFTER INSERT «(»id)", "UPDATE (price, stock)"),
        ("event", "AFTER INSERT OR «INSERT»", "once"),
        ("event", "AFTER INSERT OR«»", "AFTER INSERT"),
        ("condition", "note <> 'é' AND NEW.«totl» > 1", "Did you mean total?"),
        ("condition", "note = 'totl' AND «totl» > 1", "Did you mean total?"),
        ("condition", "«colour» > 1", "are id, total, note"),
        ("condition", "id > 1 AND note «>» id AND id > 2", "cast"),
        ("condition", "id > 1 AND «AND» id > 2", "as in a query"),
        ("condition", "(id > 1) AND«»", "as in a query"),
        ("condition", "id = «'one'»", "as in a query"),
        ("condition", "«lowr»(note) = 'a'", "Did you mean lower?"),
        ("condition", "EXISTS (SELECT FROM «custmers»)", "Did you mean customers?"),
        ("condition", "«OLD».id > 1", "Did you mean NEW?"),
        ("condition", "«id + 1»", "Compare"),
        ("source", "«SELCT» 1, 2", "Did you mean SELECT?"),
        ("source", "«DELETE» FROM orders RETURNING id, total", "SELECT NEW.id"),
        ("source", "SELECT c.«nme», 2 FROM customers c", "Did you mean name?"),
        ("source", "SELECT id«»", "id integer, total numeric"),
        ("source", "SELECT id, total, «n»ote", "id integer, total numeric"),
        ("source", "SELECT id, «upper(note)»", "cast this one to numeric"),
        ("type", "«Ordre»", "Did you mean Order?"),
    ];
    for (column, marked, hint) in cases {
        let table = if matches!(column, "source" | "type") { "rule_notifications" } else { "rules" };
        let error = database.error(&format!("UPDATE tidings.{table} SET {column} = $${}$$", unmarked(marked))).await;
        assert_eq!(error.code().code(), "TD002", "{marked}\n{error}");
        assert!(error.message().starts_with("rule \"R\": "), "{marked}\n{error}");
        assert_points_at(&error, marked, hint);
    }
}

#[tokio::test]
async fn text_cannot_break_out_of_the_generated_sql() {
    let database = store(SHOP).await;
    let cases = [
        ("true«)»; DROP TABLE customers; SELECT (true", "partner"),
        ("true«;» END; DROP TABLE customers", "second statement"),
        ("true«)» SELECT) FROM orders; END; DROP TABLE customers; --", "partner"),
        ("«(»true", "partner"),
        ("(true«]»", "partner"),
        ("note = «'»a", "Close it"),
        ("note = «E»'a\\'", "Close it"),
        ("true «/»* /* */", "Close it"),
        ("note = «$»x$ a $y$", "Close it"),
        ("note = «E'a'» '\\'' ) --'", "||"),
    ];
    for (marked, hint) in cases {
        let sql = format!("UPDATE tidings.rules SET condition = $text${}$text$", unmarked(marked));
        assert_points_at(&database.error(&sql).await, marked, hint);
    }

    let name = r#"a'"; $$ $function$ %s \ --"#;
    let sql = format!(
        r#"SELECT tidings.notify_when($text${name}$text$, 'customers', 'AFTER INSERT',
               $text$SELECT '%s\' AS "'"";%s"$text$);
           INSERT INTO customers VALUES (1)"#
    );
    assert_eq!(events_of(&database, &sql).await, [format!(r#"{name} {{"'\";%s":"%s\\"}}"#)]);
}

#[tokio::test]
async fn a_wrong_type_is_refused_with_its_place_and_a_suggestion() {
    let database = store("").await;
    let cases = [
        ("a «intt», b text", "Did you mean int?"),
        ("a int, b«»", "a name and a data type"),
        ("a int, «,» b int", "a name and a data type"),
        ("a int, «a» text", "a name and a data type"),
        ("a «int NOT NULL»", "a name and a data type"),
        ("a «record»", "a name and a data type"),
        ("a int«)»; DROP SCHEMA tidings", "partner"),
        ("«»", "a name and a data type"),
    ];
    for (marked, hint) in cases {
        let sql = format!("INSERT INTO tidings.notification_types VALUES ('T', '{}')", unmarked(marked));
        let error = database.error(&sql).await;
        assert_eq!(error.code().code(), "TD003", "{marked}\n{error}");
        assert!(error.message().starts_with("type \"T\": "), "{marked}\n{error}");
        assert_points_at(&error, marked, hint);
    }

    let key = "INSERT INTO tidings.notification_types VALUES ('T', 'a int, orderId int', '{a,orderid}')";
    assert_points_at(&database.error(key).await, "a, «orderid»", "Did you mean orderId?");
}

#[tokio::test]
async fn a_name_has_at_most_255_bytes_and_no_control_characters() {
    let database = store("CREATE TABLE t (id int)").await;
    let define = |name: &str| format!("SELECT tidings.notify_when({name}, 't', 'AFTER INSERT', 'SELECT id')");

    for name in ["''", "NULL", "repeat('é', 128)", r"E'a\nb'", "chr(127)", "chr(133)"] {
        assert_eq!(database.error(&define(name)).await.code().code(), "TD003", "{name}");
    }
    database.execute(&define("repeat('é', 127) || 'a'")).await;
    database.execute(&define("repeat('é', 127) || 'b'")).await;

    assert_eq!(events_of(&database, "INSERT INTO t VALUES (1)").await.len(), 2);
}

#[tokio::test]
async fn what_could_not_work_is_refused_and_changes_nothing() {
    let database = store(SHOP).await;
    let cases = [
        ("UPDATE tidings.rules SET relation = 'big'", "is not a permanent table"),
        ("UPDATE tidings.rules SET relation = 'tidings._outbox_0'", "is a table of the system"),
        ("UPDATE tidings.rules SET event = NULL", "needs a relation and an event"),
        ("UPDATE tidings.rules SET condition = '1 / 0 = 1'", "division by zero"),
        ("UPDATE tidings.rules SET condition = repeat(' ', 262144) || 'true'", "more than 262144 characters"),
        ("UPDATE tidings.rules SET condition = repeat('(', 201) || 'true' || repeat(')', 201)", "more than 200 deep"),
        ("CREATE TEMP TABLE x (); UPDATE tidings.rules SET condition = 'EXISTS (TABLE x)'", "which is temporary"),
        ("UPDATE tidings.rule_notifications SET rule = 'S'", "no such rule"),
        ("UPDATE tidings.notification_types SET attributes = 'id int'", "but the source gives 2 columns"),
        ("DELETE FROM tidings.notification_types", "rule \"R\" still sends it"),
        ("TRUNCATE tidings.notification_types", "rule \"R\" still sends it"),
        ("SELECT tidings.notify_when('N', 'orders', 'AFTER INSERT', 'SELECT total * 2')", "has no name"),
        ("SELECT tidings.notify_when('N', 'orders', 'AFTER INSERT', 'SELECT id, NEW.id')", "more than once"),
        ("SELECT tidings.watch('orders', columns => '{totl}')", "has no column \"totl\""),
        ("SELECT tidings.watch('orders', type => 'Order')", "another rule or type has this name"),
        ("SELECT tidings.drop_rule('S')", "no such rule"),
        ("SELECT tidings.unwatch('orders')", "no such table is watched"),
    ];
    for (sql, message) in cases {
        let error = database.error(sql).await;
        assert!(error.code().code().starts_with("TD") && error.message().contains(message), "{sql}\n{error}");
    }

    let comments = database.error("UPDATE tidings.rules SET condition = repeat('/**/', 501) || 'true'").await;
    assert!(comments.message().contains("more than 500 block comments"), "{comments}");

    assert_eq!(database.rows(ADVERTISED).await, ["Order"]);
    assert_eq!(events_of(&database, "INSERT INTO orders VALUES (1, 2)").await, [r#"Order {"id":1,"total":2}"#]);
}

#[tokio::test]
async fn publishes_must_be_a_filter_on_the_attributes() {
    let attributes = "unitsInStock int, day date, tags text[], \"a b\" text";
    let database = store(&format!("INSERT INTO tidings.notification_types VALUES ('T', '{attributes}')")).await;
    let event_type = tidings_model::EventType::parse("T", attributes, &[]).unwrap();
    let fits_a_broker = |text: &str| Filter::parse(text).and_then(|filter| filter.check(&event_type)).is_ok();
    let update = |text: &str| format!("UPDATE tidings.notification_types SET publishes = $f${text}$f$");

    for filter in [
        "unitsinstock>-1 AND NOT unitsInStock BETWEEN -5 AND 1.5e3",
        r#"day > DATE '2005-01-14' OR "a b" NOT LIKE 'a%' OR tags IS NOT NULL"#,
        "_source IN ('a', 'b') AND _time < '2100-01-01'::timestamp with time zone AND day <> CAST(NULL AS date)",
    ] {
        assert!(fits_a_broker(filter), "{filter}");
        database.execute(&update(filter)).await;
    }
    for (marked, hint) in [
        ("«unitsInStok» > 1", "Did you mean unitsInStock?"),
        ("«day > 1»", "A filter reads like"),
        ("«unitsInStock»", "A filter reads like"),
        ("true«)» OR (true", "Remove it"),
    ] {
        assert!(!fits_a_broker(&unmarked(marked)), "{marked}");
        assert_points_at(&database.error(&update(&unmarked(marked))).await, marked, hint);
    }
    // The store takes only plain comparisons, which it can be sure that every broker understands.
    for marked in ["unitsInStock «+» 1 > 2", "«abs»(unitsInStock) > 2", "«tags» = '{}'"] {
        assert_points_at(&database.error(&update(&unmarked(marked))).await, marked, "A filter reads like");
    }
    let error = database.error("UPDATE tidings.notification_types SET attributes = 'n int'").await;
    assert_eq!(error.message(), r#"type "T": it has no attribute "day""#);
}

#[tokio::test]
async fn a_refusal_has_two_lines_of_context() {
    let database = store(SHOP).await;
    for sql in [
        "SELECT tidings.notify_when('T', 'orders', 'AFTER INSERT', 'SELECT id', 'totl > 1')",
        "SELECT tidings.watch('ordrs')",
        "SELECT tidings.unwatch('orders')",
        "SELECT tidings.drop_rule('Q')",
        "UPDATE tidings.rules SET condition = 'totl > 1'",
        "UPDATE tidings.rule_notifications SET source = 'SELECT 1'",
        "UPDATE tidings.notification_types SET attributes = 'id itn'",
        "DELETE FROM tidings.notification_types",
        "SELECT tidings.suspend('orders'); ALTER TABLE orders DROP id CASCADE; SELECT tidings.resume('orders')",
    ] {
        let error = database.error(sql).await;
        assert_eq!(error.where_().unwrap().lines().count(), 2, "{sql}\n{error:?}");
    }
}
