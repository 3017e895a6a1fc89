//! Tokens and roles. Whatever must stay hidden has the word `canary` in it.

mod databases;
mod durable;
mod endings;
mod messages;
mod operating;
mod providers;
mod roles;
mod routes;
mod rows;

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tidings_model::wire::Frame;
use tidings_tests::{Broker, PATIENCE, http, tidings};

const EVENTS: &str = "/v1/types/Order/events";

/// A file with a network's secret.
struct Secret(NamedTempFile);

/// A secured broker, and an administrator's token.
struct Shop {
    broker: Broker,
    secret: Secret,
    admin: String,
}

/// A connection in the native protocol.
struct Native(BufReader<TcpStream>);

impl Secret {
    fn new() -> Self {
        let mut file = NamedTempFile::new().unwrap();
        writeln!(file, "{:032x}{:032x}", fastrand::u128(..), fastrand::u128(..)).unwrap();
        Self(file)
    }

    fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    fn token(&self, args: &[&str]) -> String {
        tidings(&["token", "--secret-file", self.path()]).args(args).run().success().stdout.trim().into()
    }
}

impl Shop {
    fn empty(args: &[&str]) -> Self {
        let secret = Secret::new();
        let broker = Broker::start_with(&[&["--secret-file", secret.path()], args].concat());
        Self { broker, admin: secret.token(&["--admin"]), secret }
    }

    /// With orders 1 and 3 of `ann`, order 2 of a canary, and the role `customer`.
    fn open() -> Self {
        Self::empty(&[]).stocked()
    }

    fn stocked(self) -> Self {
        self.define("Order", "id int, customer text, total int, canary_cost text", json!({"key": ["id"]}));
        self.publish("Order", json!([order(1, "ann", 10), order(2, "canary", 0), order(3, "ann", 30)]));
        let grant =
            json!({"type": "Order", "where": "customer = claim('sub')", "attributes": ["id", "customer", "total"]});
        self.role("customer", json!({"subscribe": [grant]}));
        self
    }

    /// A token of `ann`.
    fn token(&self, roles: &str) -> String {
        self.secret.token(&["--role", roles, "--claim", "sub=ann"])
    }

    fn ask(&self, token: &str, method: &str, path: &str) -> http::Request {
        ask(&self.broker, token, method, path)
    }

    #[track_caller]
    fn administer(&self, method: &str, path: &str, body: Value) {
        let mut answer = self.ask(&self.admin, method, path).json(&body).send();
        assert!(answer.status < 300, "{method} {path}: {}", answer.text());
    }

    #[track_caller]
    fn define(&self, name: &str, attributes: &str, mut rest: Value) {
        let pairs = attributes.split(", ").filter_map(|attribute| attribute.split_once(' '));
        rest["attributes"] = pairs.map(|(name, kind)| json!({"name": name, "type": kind})).collect();
        self.administer("PUT", &format!("/v1/types/{name}"), rest);
    }

    #[track_caller]
    fn publish(&self, type_name: &str, events: Value) {
        self.administer("POST", &format!("/v1/types/{type_name}/events"), events);
    }

    #[track_caller]
    fn role(&self, name: &str, role: Value) {
        self.administer("PUT", &format!("/v1/roles/{name}"), role);
    }

    fn stream(&self, token: &str, type_name: &str) -> http::Request {
        self.ask(token, "GET", &format!("/v1/types/{type_name}/events")).header("accept", "application/x-ndjson")
    }

    fn replay(&self, token: &str, type_name: &str) -> http::Request {
        self.stream(token, type_name).query("from", "start").query("until", "now")
    }
}

impl Native {
    /// The error is the whole answer to an upgrade that is refused.
    fn connect(broker: &Broker, token: &str) -> Result<Self, String> {
        let mut socket = BufReader::new(TcpStream::connect(broker.address()).unwrap());
        socket.get_ref().set_read_timeout(Some(PATIENCE)).unwrap();
        let authorization = if token.is_empty() { String::new() } else { format!("Authorization: Bearer {token}\r\n") };
        let head = format!("GET /v1/native HTTP/1.1\r\nHost: {}\r\n{authorization}", broker.address());
        socket.get_mut().write_all((head + "Connection: upgrade\r\nUpgrade: tidings/1\r\n\r\n").as_bytes()).unwrap();
        let mut answer = String::new();
        while !answer.ends_with("\r\n\r\n") {
            assert!(socket.read_line(&mut answer).unwrap() > 0, "{answer}");
        }
        let Some(length) = answer.lines().find_map(|line| line.strip_prefix("content-length: ")) else {
            assert!(answer.starts_with("HTTP/1.1 101"), "{answer}");
            return Ok(Self(socket));
        };
        let length = length.parse().unwrap();
        socket.take(length).read_to_string(&mut answer).unwrap();
        Err(answer)
    }

    fn send(&mut self, message: &Value, payload: &[u8]) {
        let mut bytes = Vec::new();
        Frame { id: 1, message, payload: payload.to_vec().into() }.encode_head(&mut bytes);
        self.0.get_mut().write_all(&[&bytes, payload].concat()).unwrap();
    }

    /// The next message that is no ping, and all of its frame as text.
    fn next(&mut self) -> (Value, String) {
        let mut prefix = [0; 8];
        self.0.read_exact(&mut prefix).unwrap();
        let length = |bytes: &[u8]| u32::from_le_bytes(*bytes.first_chunk().unwrap()) as usize;
        let mut frame = vec![0; length(&prefix)];
        self.0.read_exact(&mut frame).unwrap();
        let message: Value = serde_json::from_slice(&frame[12..12 + length(&frame[8..])]).unwrap();
        if message == "ping" { self.next() } else { (message, String::from_utf8_lossy(&frame).into()) }
    }
}

/// An empty token is none.
fn ask(broker: &Broker, token: &str, method: &str, path: &str) -> http::Request {
    let request = http::request(method, broker.at(path));
    if token.is_empty() { request } else { request.header("authorization", &format!("Bearer {token}")) }
}

fn order(id: i64, customer: &str, total: i64) -> Value {
    json!({"id": id, "customer": customer, "total": total, "canary_cost": "canary"})
}

/// An order of `ann` as she sees it.
fn seen(id: i64, total: i64) -> Value {
    json!({"id": id, "customer": "ann", "total": total})
}

#[track_caller]
fn clean(text: String) -> String {
    assert!(!text.to_lowercase().contains("canary"), "something hidden shows in {text}");
    text
}

/// The body of an answer that has this status, and nothing hidden.
#[track_caller]
fn body(request: http::Request, status: u16) -> Value {
    serde_json::from_str(&clean(request.send().expect_status(status).text())).unwrap()
}

/// The lines of a stream that ends, with nothing hidden, less those that only say how far it is.
#[track_caller]
fn lines(request: http::Request) -> Vec<Value> {
    let text = clean(request.send().expect_status(200).text());
    text.lines()
        .filter(|line| !line.is_empty())
        .map(|line| serde_json::from_str(line).unwrap())
        .filter(is_news)
        .collect()
}

/// The next such line of a stream that goes on.
#[track_caller]
fn next(stream: &mut http::Response) -> Value {
    loop {
        let line = clean(stream.next_line().expect("the stream goes on"));
        if let Some(news) = serde_json::from_str(&line).ok().filter(is_news) {
            return news;
        }
    }
}

fn is_news(line: &Value) -> bool {
    !matches!(line["notice"].as_str(), Some("cursor" | "ready" | "done"))
}

/// One member of each.
fn each(list: &[Value], member: &str) -> Value {
    list.iter().map(|one| one[member].clone()).collect()
}

#[track_caller]
fn assert_says(value: &Value, text: &str) {
    assert!(value.to_string().contains(text), "{value} does not say {text:?}");
}
