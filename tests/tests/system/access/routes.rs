//! Every route, with no token, an expired one, a forged one, one that is too narrow and one that suffices.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use super::*;

/// The least that a request must bring.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Takes {
    Nothing,
    /// Any genuine token, whose answer has only what it may see.
    Token,
    Role(&'static str),
    Admin,
}

use Takes::{Admin, Nothing, Role, Token};

/// A route, the rest of a request to it, and the status of its success. Rows take effect in turn.
struct Row(&'static str, &'static str, &'static str, Takes, u16);

const RELAY: &str = r#"{"type":"Order"}"#;
const ALL: &str = r#"{"all":true}"#;
const ACKS: &str = r#"{"acks":[]}"#;
const READER: Takes = Role("customer");

#[rustfmt::skip]
const ROWS: &[Row] = &[
    Row("GET /healthz", "", "", Nothing, 200),
    Row("GET /readyz", "", "", Nothing, 200),
    Row("GET /openapi.json", "", "", Nothing, 200),
    Row("GET /metrics", "", "", Role("watcher"), 200),
    Row("GET /v1/backup", "", "", Admin, 200),
    // Brokers prove themselves after the upgrade.
    Row("GET /v1/peer", "", "", Nothing, 426),
    Row("GET /v1/native", "", "", Token, 426),
    Row("GET /v1/whoami", "", "", Token, 200),
    Row("GET /v1/network", "", "", Admin, 200),
    Row("PUT /v1/roles/{name}", "new", "{}", Admin, 201),
    Row("GET /v1/roles", "", "", Admin, 200),
    Row("GET /v1/roles/{name}", "customer", "", Admin, 200),
    Row("DELETE /v1/roles/{name}", "new", "", Admin, 204),
    Row("GET /v1/types", "", "", Token, 200),
    Row("GET /v1/types/{type}", "Order", "", READER, 200),
    Row("PUT /v1/types/{type}", "New", r#"{"attributes":[]}"#, Role("author"), 201),
    Row("POST /v1/types", "", r#"<hermes><unadvertise type="New"/></hermes>"#, Role("author"), 204),
    Row("PUT /v1/types/{type}", "New", r#"{"attributes":[]}"#, Role("author"), 201),
    Row("DELETE /v1/types/{type}", "New", "", Role("author"), 204),
    Row("POST /v1/types/{type}/events", "Order?source=web", r#"{"id":4}"#, Role("author"), 200),
    Row("GET /v1/types/{type}/events", "Order?from=start&until=now", "", READER, 200),
    Row("POST /v1/types/{type}/subscribe", "Order?from=start&until=now", "total > 0", READER, 200),
    Row("GET /v1/types/{type}/explain", "Order", "", Role("auditor"), 200),
    Row("GET /", "", "", Nothing, 200),
    Row("GET /console/{file}", "main.js", "", Nothing, 200),
    Row("GET /v1/console/overview", "", "", Admin, 200),
    Row("POST /v1/console/rules", "", r#"{"login":LOGIN}"#, Admin, 200),
    Row("POST /v1/types/{type}/check", "Order", r#"{"filter":"total > 0"}"#, Admin, 200),
    Row("GET /v1/types/{type}/trace", "Order", "", Admin, 200),
    Row("POST /v1/plan", "", r#"{"subscriptions":{},"prune":true}"#, Admin, 200),
    Row("POST /v1/query", "", r#"{"query":"SELECT * FROM Order [LATEST]"}"#, READER, 200),
    Row("PUT /v1/subscriptions/{name}", "mine", RELAY, READER, 201),
    Row("GET /v1/subscriptions", "", "", Token, 200),
    Row("GET /v1/subscriptions/{name}", "mine", "", READER, 200),
    Row("POST /v1/subscriptions/{name}/seek", "mine", r#"{"to":"start"}"#, READER, 200),
    Row("POST /v1/subscriptions/{name}/pull", "mine", "{}", READER, 200),
    Row("POST /v1/subscriptions/{name}/ack", "mine", ACKS, READER, 200),
    Row("POST /v1/subscriptions/{name}/extend", "mine", ACKS, READER, 200),
    Row("POST /v1/subscriptions/{name}/nack", "mine", ACKS, READER, 200),
    Row("POST /v1/subscriptions/{name}/release", "mine", ACKS, READER, 200),
    Row("POST /v1/subscriptions/{name}/pause", "mine", "{}", READER, 200),
    Row("POST /v1/subscriptions/{name}/resume", "mine", "{}", READER, 200),
    Row("GET /v1/subscriptions/{name}/dead-letters", "mine", "", READER, 200),
    Row("POST /v1/subscriptions/{name}/redrive", "mine", ALL, READER, 200),
    Row("POST /v1/subscriptions/{name}/discard", "mine", ALL, READER, 200),
    Row("DELETE /v1/subscriptions/{name}", "mine", "", READER, 204),
    // On demand, and with no subscriber, so that it fetches nothing.
    Row("PUT /v1/sources/{name}", "feed", r#"{"type":"Canary","on_demand":true,"sse":{"url":"BROKER/healthz"}}"#, Admin, 201),
    Row("GET /v1/sources", "", "", Admin, 200),
    Row("GET /v1/sources/{name}", "feed", "", Admin, 200),
    Row("GET /v1/sources/{name}/dead-letters", "feed", "", Admin, 200),
    Row("POST /v1/sources/{name}/redrive", "feed", ALL, Admin, 200),
    Row("POST /v1/sources/{name}/discard", "feed", ALL, Admin, 200),
    Row("DELETE /v1/sources/{name}", "feed", "", Admin, 204),
    Row("PUT /v1/sources/{name}/metadata", "web", r#"<> <urn:note> "canary" ."#, Admin, 201),
    Row("GET /v1/sources/{name}/metadata", "web", "", Admin, 200),
    Row("GET /v1/sparql", "?query=SELECT*%7B?s?p?o%7D", "", Admin, 200),
    Row("POST /v1/sparql", "", "query=SELECT*%7B?s?p?o%7D", Admin, 200),
    Row("DELETE /v1/sources/{name}/metadata", "web", "", Admin, 204),
    Row("PUT /v1/views/{name}", "Costs", r#"{"query":"SELECT id, canary_cost FROM Order [LATEST]"}"#, Admin, 201),
    Row("GET /v1/views", "", "", Admin, 200),
    Row("GET /v1/views/{name}", "Costs", "", Admin, 200),
    Row("DELETE /v1/views/{name}", "Costs", "", Admin, 204),
    Row("PUT /v1/documents/{name}", "Case", DOCUMENT, Admin, 201),
    Row("GET /v1/documents", "", "", Admin, 200),
    Row("GET /v1/documents/{name}", "Case", "", Admin, 200),
    Row("GET /v1/documents/{name}/instances/{key}", "Case", "", Admin, 200),
    Row("DELETE /v1/documents/{name}", "Case", "", Admin, 204),
    Row("PUT /v1/republishers/{name}", "relay", RELAY, Admin, 201),
    Row("GET /v1/republishers", "", "", Admin, 200),
    Row("GET /v1/republishers/{name}", "relay", "", Admin, 200),
    Row("DELETE /v1/republishers/{name}", "relay", "", Admin, 204),
];

const DOCUMENT: &str = r#"{"xml":"<canary/>","pattern":"/canary","for_each":"Order","from":"start"}"#;

/// A shop with the roles that the tables name, and the tokens that must fail.
pub(super) struct Trial {
    pub(super) shop: Shop,
    /// None, an expired one, and forged ones.
    pub(super) invalid: Vec<String>,
    /// It has every right that a role can give on another type.
    pub(super) narrow: String,
    /// It has every right that a role can give.
    widest: String,
}

impl Trial {
    pub(super) fn new() -> Self {
        let shop = Shop::open();
        shop.define("Canary", "n int", json!({}));
        shop.administer("PUT", "/v1/subscriptions/canary", json!({"type": "Order", "filter": "canary_cost = ''"}));
        let (other, anywhere) = (json!({"type": "Other"}), json!({"type": "Other", "source": "*"}));
        shop.role("narrow", json!({"advertise": ["Other"], "publish": [anywhere], "subscribe": [other]}));
        shop.role("author", json!({"advertise": ["New"], "publish": [{"type": "Order", "source": "web"}]}));
        shop.role("auditor", json!({"subscribe": [{"type": "Order"}]}));
        shop.role("adapter", json!({"advertise": ["*"], "publish": [{"type": "*", "source": "db"}]}));
        shop.role("watcher", json!({"monitor": true}));
        shop.role("reader", json!({"subscribe": [{"type": "*"}], "subscriptions": ["*"]}));
        shop.role("writer", json!({"advertise": ["*"], "publish": [{"type": "*", "source": "*"}]}));
        let widest = shop.token("watcher,reader,writer");

        let narrow = shop.secret.token(&["--role", "narrow", "--claim", "sub=bob"]);
        let (admin, theirs): (Vec<_>, Vec<_>) = (shop.admin.split('.').collect(), narrow.split('.').collect());
        let invalid = vec![
            String::new(),
            shop.secret.token(&["--admin", "--expires", "0s"]),
            Secret::new().token(&["--admin"]),
            [admin[0], admin[1], theirs[2]].join("."),
            [&URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#), admin[1], ""].join("."),
        ];
        Self { shop, invalid, narrow, widest }
    }

    pub(super) fn too_narrow(&self, takes: Takes) -> Vec<&str> {
        match takes {
            Nothing | Token => Vec::new(),
            Role(_) => vec![self.narrow.as_str()],
            Admin => vec![self.narrow.as_str(), self.widest.as_str()],
        }
    }

    pub(super) fn sufficient(&self, takes: Takes) -> String {
        match takes {
            Nothing => String::new(),
            Token => self.narrow.clone(),
            Role(role) => self.shop.token(role),
            Admin => self.shop.admin.clone(),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_sufficient_token_passes_each_route_and_nothing_leaks() {
    let database = tidings_tests::Database::installed().await;
    let login = crate::console::login(&database).to_string();
    let mut trial = Trial::new();
    for &Row(route, rest, body, takes, success) in ROWS {
        let (method, template) = route.split_once(' ').unwrap();
        let (name, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        let path = template.replace("{name}", name).replace("{type}", name).replace("{key}", "1");
        let path = path.replace("{file}", name) + query;
        let body = body.replace("LOGIN", &login);
        let send = |token: &str| {
            let (request, body) =
                (trial.shop.ask(token, method, &path), body.replace("BROKER", &trial.shop.broker.url()));
            let has_body = matches!(method, "PUT" | "POST");
            let mut answer =
                if has_body { request.body("application/x-www-form-urlencoded", body) } else { request }.send();
            let text = String::from_utf8_lossy(&answer.bytes()).into_owned();
            assert!(token.is_empty() || !text.contains(token), "{route} repeats a token");
            // Whoever may monitor sees the names of all subscriptions.
            let text = if route == "GET /metrics" { text.replace(r#"subscription="canary""#, "") } else { text };
            (answer.status, if token == trial.shop.admin { text } else { clean(text) })
        };
        let expect = |token: &str, status: u16| {
            let answer = send(token);
            assert_eq!(answer.0, status, "{route} with {token:?}: {}", answer.1);
        };
        trial.invalid.iter().for_each(|token| expect(token, if takes == Nothing { success } else { 401 }));
        trial.too_narrow(takes).into_iter().for_each(|token| expect(token, 403));
        let sufficient = trial.sufficient(takes);
        if template.ends_with("{key}") {
            tidings_tests::eventually_blocking("the instance is made", || send(&sufficient).0 != 404);
        }
        expect(&sufficient, success);
    }
    let log = trial.shop.broker.process().stderr();
    assert!(trial.invalid[1..].iter().chain([&trial.narrow, &trial.shop.admin]).all(|token| !log.contains(token)));
}

#[test]
fn a_token_in_the_url_counts_on_streams_only() {
    let shop = Shop::open();
    let token = shop.token("customer");
    let replay = shop.replay("", "Order").query("access_token", &token);
    assert_eq!(each(&lines(replay), "data"), json!([seen(1, 10), seen(3, 30)]));
    let refused = shop.ask("", "GET", "/v1/types").query("access_token", &shop.admin).send().expect_status(401);
    assert_eq!(refused.header("www-authenticate"), Some("Bearer"));
    body(shop.ask("", "POST", EVENTS).query("access_token", &shop.admin).json(&json!({"id": 9})), 401);
}

#[test]
fn the_rows_are_the_routes_that_the_broker_describes() {
    let broker = Broker::start();
    let document = http::get(broker.at("/openapi.json")).send().expect_status(200).json();
    let mut described = BTreeSet::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        described.extend(methods.as_object().unwrap().keys().map(|method| format!("{} {path}", method.to_uppercase())));
    }
    let tried: BTreeSet<_> = ROWS.iter().map(|row| row.0.to_owned()).collect();
    assert_eq!(described.symmetric_difference(&tried).next(), None, "a route lacks a row, or a row its route");
}
