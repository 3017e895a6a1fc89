//! The journal, on a real RabbitMQ. Brokers know the type `T (n int, note text)`.

mod backups;
mod folders;
mod outages;
mod replacing;

use std::{
    collections::BTreeSet,
    ops::RangeInclusive,
    path::Path,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicI64, Ordering},
    },
};

use serde_json::{Value, json};
use tidings_tests::{Broker, Process, Rabbit, eventually_blocking, http, tidings};

const EVENTS: &str = "/v1/types/T/events";
const JOBS: &str = "/v1/subscriptions/jobs";

/// The brokers of one name.
struct Line {
    name: String,
    args: Vec<String>,
}

/// What clients were told was done, and what they asked for without an answer.
#[derive(Default)]
struct Told {
    published: BTreeSet<i64>,
    acknowledged: BTreeSet<i64>,
    doubtful: BTreeSet<i64>,
}

impl Line {
    fn on(rabbit: &Rabbit) -> Self {
        let name = Rabbit::unique_name("journalled");
        Self { args: ["--name", &name, "--journal", &rabbit.url()].map(String::from).into(), name }
    }

    fn with(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(ToString::to_string));
        self
    }

    fn args(&self) -> Vec<&str> {
        self.args.iter().map(String::as_str).collect()
    }

    /// A broker on an empty folder.
    fn start(&self) -> Broker {
        Broker::start_with(&self.args())
    }

    /// The first, with the type and the subscription `jobs`.
    fn found(&self) -> Broker {
        let broker = self.start();
        define(&broker);
        broker
    }

    /// A broker that may never serve.
    fn spawn(&self, folder: &Path) -> Process {
        tidings(&["broker", "--listen", "127.0.0.1:0", "--data"]).arg(folder).args(&self.args).spawn()
    }

    fn stream(&self) -> String {
        format!("tidings.journal.{}", self.name)
    }
}

pub(crate) fn define(broker: &Broker) {
    let attributes = json!([{"name": "n", "type": "int"}, {"name": "note", "type": "text"}]);
    http::put(broker.at("/v1/types/T")).json(&json!({"attributes": attributes})).send().expect_status(201);
    subscribe(broker, "jobs");
}

fn subscribe(broker: &Broker, name: &str) {
    let definition = json!({"type": "T", "from": "start"});
    http::put(broker.at(&format!("/v1/subscriptions/{name}"))).json(&definition).send().expect_status(201);
}

fn subscriptions(broker: &Broker) -> Vec<String> {
    let listed = http::get(broker.at("/v1/subscriptions")).send().expect_status(200).json();
    listed["subscriptions"].as_array().unwrap().iter().map(|one| one["name"].as_str().unwrap().into()).collect()
}

pub(crate) fn publishing(url: &str, n: i64, note: &str) -> http::Request {
    let request = http::post(format!("{url}{EVENTS}")).header("idempotency-key", &n.to_string());
    request.json(&json!({"n": n, "note": note}))
}

pub(crate) fn publish(broker: &Broker, numbers: RangeInclusive<i64>) {
    numbers.for_each(|n| drop(publishing(&broker.url(), n, "").send().expect_status(200)));
}

/// The events and notices from a starting point up to now, but for the notices that only carry a cursor.
pub(crate) fn read(broker: &Broker, type_name: &str, from: &str) -> Vec<Value> {
    let request =
        http::get(broker.at(&format!("/v1/types/{type_name}/events"))).header("accept", "application/x-ndjson");
    let request = request.query("from", from).query("until", "now").query("on_gap", "skip").query("cursors", "true");
    let text = request.send().expect_status(200).text();
    let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter(|line| line["notice"] != "cursor" && line["notice"] != "ready").collect()
}

fn numbers(events: &[Value]) -> Vec<i64> {
    events.iter().map(|event| event["data"]["n"].as_i64().unwrap_or_else(|| panic!("not an event: {event}"))).collect()
}

pub(crate) fn kept(broker: &Broker) -> Vec<i64> {
    numbers(&read(broker, "T", "start"))
}

/// The answer's body, if it is a success.
fn answer(request: http::Request) -> Option<Value> {
    request.try_send().ok().filter(|response| response.status == 200).map(|mut response| response.json())
}

/// The numbers and acknowledgements of the next messages of `jobs`.
pub(crate) fn pull(url: &str) -> Option<(Vec<i64>, Value)> {
    let pulled = answer(http::post(format!("{url}{JOBS}/pull")).json(&json!({"max": 7, "wait": "1s"})))?;
    let messages = pulled["messages"].as_array()?.iter();
    let (events, acks): (Vec<_>, Vec<_>) = messages.map(|one| (one["event"].clone(), one["ack"].clone())).unzip();
    Some((numbers(&events), json!({"acks": acks})))
}

/// Runs three publishers and a worker during `script`, which is given a way to wait until they have got further.
fn under_load(url: &str, script: impl FnOnce(&dyn Fn())) -> Told {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    let (told, next, stopped) = (Mutex::new(Told::default()), AtomicI64::new(1), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let _stop = Stop(&stopped);
        for _ in 0..3 {
            scope.spawn(|| {
                eventually_blocking("the load ends", || {
                    let n = next.fetch_add(1, Ordering::Relaxed);
                    let published = answer(publishing(url, n, "")).map(|_| n);
                    told.lock().unwrap().published.extend(published);
                    stopped.load(Ordering::Relaxed)
                });
            });
        }
        scope.spawn(|| {
            eventually_blocking("the load ends", || {
                if let Some((numbers, acks)) = pull(url).filter(|(numbers, _)| !numbers.is_empty()) {
                    let is_answered = answer(http::post(format!("{url}{JOBS}/ack")).json(&acks)).is_some();
                    let Told { acknowledged, doubtful, .. } = &mut *told.lock().unwrap();
                    if is_answered { acknowledged } else { doubtful }.extend(numbers);
                }
                stopped.load(Ordering::Relaxed)
            });
        });
        script(&|| {
            let counts = || told.lock().map(|told| (told.published.len(), told.acknowledged.len())).unwrap();
            let before = counts();
            eventually_blocking("clients get further", || counts().0 > before.0 + 60 && counts().1 > before.1 + 30);
        });
    });
    told.into_inner().unwrap()
}

/// Every answered publish is there once, and `jobs` goes on with just the events that were not acknowledged.
fn assert_has_all(broker: &Broker, told: &Told) {
    let events = kept(broker);
    let kept: BTreeSet<_> = events.iter().copied().collect();
    assert_eq!(kept.len(), events.len(), "an event is there twice");
    assert_eq!(told.published.difference(&kept).next(), None, "an acknowledged event is lost");
    assert_eq!(told.acknowledged.difference(&kept).next(), None, "a delivered event is lost");

    publish(broker, 0..=0);
    let mut owed = &(&kept - &told.acknowledged) - &told.doubtful;
    owed.insert(0);
    eventually_blocking("the subscription has delivered the rest", || {
        let (numbers, acks) = pull(&broker.url()).expect("the subscription is there");
        for n in &numbers {
            assert!(owed.remove(n) || told.doubtful.contains(n), "{n} was acknowledged, and came again");
        }
        if !numbers.is_empty() {
            http::post(broker.at(&format!("{JOBS}/ack"))).json(&acks).send().expect_status(200);
        }
        owed.is_empty()
    });
}

#[track_caller]
fn assert_fails(process: &mut Process, words: &str) {
    assert!(!process.wait().success());
    process.wait_for_stderr(words);
}
