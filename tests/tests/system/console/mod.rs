//! The console: its pages in a real browser, and the routes behind them.

mod editor;
mod pages;
mod routes;

use serde_json::{Value, json};
use tidings_tests::{Broker, Database, http};

/// It would show, and say so, if a page took it for markup.
const MARKUP: &str = "<img src=x onerror=alert(1)>";

/// A database with the store and one table.
async fn shop() -> Database {
    let database = Database::installed().await;
    database.execute("CREATE TABLE orders (id int PRIMARY KEY, total numeric, note text)").await;
    database
}

/// The owner's login to the rule editor.
pub(crate) fn login(database: &Database) -> Value {
    let server = database.server();
    json!({
        "host": "127.0.0.1", "port": server.port(), "database": database.name(),
        "user": database.owner(), "password": server.password(),
    })
}

/// Sends a request that must succeed.
#[track_caller]
fn call(broker: &Broker, method: &str, path: &str, body: Value) -> Value {
    let mut answer = http::request(method, broker.at(path)).json(&body).send();
    assert!(answer.status < 300, "{method} {path}: {}", answer.text());
    answer.json()
}

/// `Order` with one event, and a view, a document and a subscription that read it.
fn furnish(broker: &Broker) {
    let attributes = json!([{"name": "id", "type": "int"}, {"name": "note", "type": "text"}]);
    call(broker, "PUT", "/v1/types/Order", json!({"attributes": attributes, "key": ["id"]}));
    call(broker, "POST", "/v1/types/Order/events?source=web", json!({"id": 1, "note": MARKUP}));
    call(broker, "PUT", "/v1/views/Notes", json!({"query": "SELECT id, note FROM Order [LATEST]"}));
    let document = json!({"xml": "<case><img/></case>", "pattern": "/case", "for_each": "Order", "from": "start"});
    call(broker, "PUT", "/v1/documents/Case", document);
    call(broker, "PUT", "/v1/subscriptions/mail", json!({"type": "Order", "filter": format!("note <> '{MARKUP}'")}));
}
