//! Durable subscriptions whose events the broker sends to a webhook or to RabbitMQ.

pub mod endpoint;
mod outages;
mod rabbit;
mod settings;
mod webhooks;

use serde_json::{Value, json};
use tidings_tests::{Broker, eventually_blocking, http};

/// A broker's type `T (k int, n int, status text)`, whose key is `k`, and its subscription `s`.
struct Subject {
    url: String,
}

impl Subject {
    fn start() -> (Broker, Self) {
        let broker = Broker::start();
        let subject = Self::at(broker.url());
        (broker, subject)
    }

    fn at(url: String) -> Self {
        let attributes = [("k", "int"), ("n", "int"), ("status", "text")];
        let attributes = attributes.map(|(name, kind)| json!({"name": name, "type": kind}));
        let definition = json!({"attributes": attributes, "key": ["k"]});
        http::put(format!("{url}/v1/types/T")).json(&definition).send().expect_status(201);
        Self { url }
    }

    fn path(&self, rest: &str) -> String {
        format!("{}/v1/subscriptions/s{rest}", self.url)
    }

    /// Gives the subscription a sink, two attempts in quick succession, and whatever `more` has.
    fn try_put(&self, sink: Value, more: Value) -> http::Response {
        let mut definition = json!({"type": "T", "max_attempts": 2, "backoff": ["20ms"], "sink": sink});
        definition.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        http::put(self.path("")).json(&definition).send()
    }

    #[track_caller]
    fn put(&self, sink: Value) {
        let mut answer = self.try_put(sink, Value::Null);
        assert!(answer.status < 300, "{}", answer.text());
    }

    #[track_caller]
    fn post(&self, action: &str, body: Value) -> Value {
        http::post(self.path(action)).json(&body).send().expect_status(200).json()
    }

    /// An event for each number, with a key of its own.
    fn publish(&self, numbers: impl IntoIterator<Item = i64>) {
        self.publish_rows(numbers.into_iter().map(|n| json!({"k": n, "n": n})).collect());
    }

    fn publish_rows(&self, rows: Value) {
        http::post(format!("{}/v1/types/T/events", self.url)).json(&rows).send().expect_status(200);
    }

    fn info(&self) -> Value {
        http::get(self.path("")).send().expect_status(200).json()
    }

    fn dead_letters(&self) -> Vec<Value> {
        let page = http::get(self.path("/dead-letters")).send().expect_status(200).json();
        page["dead_letters"].as_array().unwrap().clone()
    }

    /// Waits until it is paused for a reason that says `text`.
    #[track_caller]
    fn paused(&self, text: &str) -> Value {
        self.until(&format!("it is paused: {text}"), |info| {
            info["state"] == "paused" && info["last_error"].as_str().is_some_and(|error| error.contains(text))
        })
    }

    /// Waits until nothing is pending, and asserts how many dead letters that has left.
    #[track_caller]
    fn drained(&self, dead: u64) {
        let info = self.until("nothing is pending", |info| info["pending"] == 0 && info["pending_exact"] == true);
        assert_eq!((&info["dead"], &info["state"]), (&json!(dead), &json!("active")), "{info}");
    }

    #[track_caller]
    fn until(&self, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        let mut last = Value::Null;
        eventually_blocking(what, || {
            let info = self.info();
            if info["last_error"] != last["last_error"] {
                eprintln!("the subscription is now {info}");
            }
            last = info;
            check(&last)
        });
        last
    }
}
