//! What the rule editor does in a database, and as whom.

use tempfile::TempDir;
use tidings_tests::{rows, tidings};

use super::*;

const ROUTE: &str = "/v1/console/rules";
const RULES: &str = "SELECT name FROM tidings.rules ORDER BY 1";

#[track_caller]
fn edit(broker: &Broker, database: &Database, change: Value, commit: bool) -> Value {
    call(broker, "POST", ROUTE, json!({"login": login(database), "change": change, "commit": commit}))
}

fn rule(name: &str, condition: &str) -> Value {
    json!({"notify_when": {
        "name": name, "type": "Big", "relation": "orders", "event": "AFTER INSERT", "condition": condition,
        "source": "SELECT NEW.id, NEW.total", "key": ["id"],
    }})
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trial_leaves_nothing_and_its_sql_makes_the_rule_with_the_same_text() {
    let (database, broker) = (shop().await, Broker::start());
    let name = r"it's'); DROP TABLE orders; --\$";
    let condition = r"NEW.note NOT IN ('$$', $q$'$q$, E'\\', 'é') -- $qq";

    let trial = edit(&broker, &database, rule(name, condition), false);
    let attributes = json!([{"name": "id", "type": "integer"}, {"name": "total", "type": "numeric"}]);
    assert_eq!(trial["types"], json!([{"name": "Big", "attributes": attributes, "key": ["id"]}]), "{trial}");
    assert_eq!(database.rows(RULES).await, [""; 0]);

    database.psql(trial["sql"].as_str().unwrap()).run().success();
    assert_eq!(database.rows("SELECT name, condition FROM tidings.rules").await, [format!("{name}|{condition}")]);
    assert_eq!(edit(&broker, &database, json!({"drop_rule": name}), true)["committed"], true);
    assert_eq!(database.rows(RULES).await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_that_is_wrong_or_must_wait_is_refused_with_its_cause() {
    let (database, broker) = (shop().await, Broker::start());
    let error = |change| edit(&broker, &database, change, true)["error"].take();
    assert_eq!(error(rule("R", "NEW.totl > 1"))["hint"], "Did you mean total?");
    assert_eq!(error(json!({"drop_type": "Big"}))["message"], r#"there is no type "Big""#);

    let writer = database.connect().await;
    rows(&writer, "BEGIN; INSERT INTO orders VALUES (1)").await;
    assert!(error(rule("R", ""))["message"].as_str().unwrap().contains("lock timeout"));
    rows(&writer, "COMMIT").await;

    for (change, cause) in [
        (json!({"watch": {"relation => 'orders'); --": "x"}}), "unknown member"),
        (json!({"watch": {"relation": {}}}), "relation must be text"),
        (json!({"drop_rule": "a\0"}), "U+0000"),
    ] {
        let request = json!({"login": login(&database), "change": change, "commit": true});
        assert!(http::post(broker.at(ROUTE)).json(&request).send().expect_status(400).text().contains(cause));
    }
    assert_eq!(database.rows(RULES).await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_acts_as_the_login_and_borrows_nothing_from_the_broker() {
    let (database, data) = (shop().await, TempDir::new().unwrap());
    let server = database.server();
    let broker = tidings(&["broker", "--listen", "127.0.0.1:0", "--log", "debug", "--data"]).arg(data.path());
    // The first would let anybody in, and each of the others would spoil a login that read it.
    let broker = broker.env("PGPASSWORD", server.password()).env("PGSERVICE", "missing");
    let broker = broker.env("PGOPTIONS", "-c default_transaction_read_only=on").spawn();
    let url = broker.wait_for_stderr("listening on").rsplit(' ').next().unwrap().to_owned() + ROUTE;
    let watch = |member: &str, value: Value| {
        let mut login = login(&database);
        login[member] = value;
        let change = json!({"watch": {"relation": "orders"}});
        http::post(&url).json(&json!({"login": login, "change": change, "commit": true})).send().text()
    };

    for (member, value, cause) in [
        ("password", json!(""), "a login needs"),
        ("password", json!("wrong"), "password authentication failed"),
        // The socket trusts whoever can reach it, as the broker can.
        ("host", json!(server.socket_folder()), "without a password"),
        ("user", json!(database.create_role("stranger")), "permission denied"),
    ] {
        let answer = watch(member, value);
        assert!(answer.contains(cause) && !answer.contains(server.password()), "{answer}");
    }
    assert_eq!(database.rows(RULES).await, [""; 0]);

    let answer = watch("sslmode", json!("prefer"));
    assert_eq!(database.rows("SELECT owner FROM tidings.rules").await, [database.owner()], "{answer}");
    assert!(!broker.stderr().contains(server.password()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_database_that_cannot_be_edited_says_what_to_do() {
    let (database, broker) = (Database::new().await, Broker::start());
    let list = |login: &Value| http::post(broker.at(ROUTE)).json(&json!({"login": login})).send().expect_status(400);
    let mut login = login(&database);
    assert!(list(&login).text().contains("tidings install"));
    database.install().await;
    login["user"] = json!(database.create_role("stranger"));
    assert!(list(&login).text().contains("grant_author"));
}
