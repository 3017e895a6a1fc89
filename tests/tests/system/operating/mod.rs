//! What those who run a broker use. Brokers know the type `T (n int, note text)`, and have the subscription `jobs` to it.

mod backups;
mod health;
mod logs;
mod metrics;
mod openapi;
mod restored;

use std::{collections::BTreeMap, fs, path::PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;
use tidings_tests::{Broker, Outcome, eventually_blocking, http, tidings};

use crate::journal::{define, kept, publish, publishing, pull, read};

/// One scrape: each sample by its name and labels, as they are written.
pub(crate) struct Metrics(BTreeMap<String, f64>);

/// A backup's file.
pub(crate) struct Backup {
    folder: TempDir,
}

impl Metrics {
    pub(crate) fn at(url: &str) -> Self {
        let mut response = http::get(format!("{url}/metrics")).send().expect_status(200);
        assert!(response.header("content-type").unwrap().starts_with("text/plain; version=0.0.4"));
        let mut samples = BTreeMap::new();
        for line in response.text().lines().filter(|line| !line.starts_with('#')) {
            let (series, value) = line.rsplit_once(' ').unwrap();
            assert_eq!(samples.insert(series.to_owned(), value.parse().unwrap()), None, "{series} is there twice");
        }
        Self(samples)
    }

    /// Scrapes until a sample has this value.
    #[track_caller]
    fn once(url: &str, series: &str, value: f64) -> Self {
        let mut last = None;
        eventually_blocking(&format!("{series} is {value}"), || {
            last.insert(Self::at(url)).0.get(series) == Some(&value)
        });
        last.unwrap()
    }

    #[track_caller]
    pub(crate) fn get(&self, series: &str) -> f64 {
        *self.0.get(series).unwrap_or_else(|| panic!("{series} is not among {:#?}", self.0.keys()))
    }
}

impl Backup {
    #[track_caller]
    pub(crate) fn of(broker: &Broker) -> Self {
        let backup = Self { folder: TempDir::new().unwrap() };
        broker.tidings(&["backup"]).arg(backup.path()).run().success().says("backed up broker");
        backup
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("east.backup")
    }

    /// Kills the broker, and replaces its folder.
    #[track_caller]
    pub(crate) fn replace_folder(&self, broker: &mut Broker) -> Outcome {
        broker.kill();
        fs::remove_dir_all(broker.data_folder()).unwrap();
        tidings(&["restore"]).arg(self.path()).arg("--data").arg(broker.data_folder()).run().success()
    }

    /// The same, and starts it again.
    #[track_caller]
    pub(crate) fn restore(&self, broker: &mut Broker) {
        self.replace_folder(broker);
        broker.restart();
    }
}

fn broker_with(args: &[&str]) -> Broker {
    let broker = Broker::start_with(args);
    define(&broker);
    broker
}

#[track_caller]
fn create(broker: &Broker, path: &str, definition: Value) {
    http::put(broker.at(path)).json(&definition).send().expect_status(201);
}

#[track_caller]
fn get(broker: &Broker, path: &str) -> Value {
    http::get(broker.at(path)).send().expect_status(200).json()
}

#[track_caller]
fn post(broker: &Broker, path: &str, body: Value) -> Value {
    http::post(broker.at(path)).json(&body).send().expect_status(200).json()
}

/// Takes the next message of `jobs`, and answers it with `ack` or `nack`. Gives its number.
fn work(broker: &Broker, answer: &str) -> i64 {
    let pulled = post(broker, "/v1/subscriptions/jobs/pull", json!({"max": 1, "wait": "60s"}));
    let message = &pulled["messages"][0];
    post(broker, &format!("/v1/subscriptions/jobs/{answer}"), json!({"acks": [message["ack"]]}));
    message["event"]["data"]["n"].as_i64().unwrap()
}

fn limit_attempts(broker: &Broker, most: u32) {
    let definition = json!({"type": "T", "max_attempts": most, "backoff": "1ms", "ordered": "source"});
    http::put(broker.at("/v1/subscriptions/jobs")).json(&definition).send().expect_status(200);
}

/// Changes a byte of the event that has this text, in the broker's logs.
fn damage(broker: &Broker, text: &str) {
    let logs = broker.data_folder().join("logs").read_dir().unwrap();
    let files = logs.flat_map(|log| log.unwrap().path().read_dir().unwrap()).map(|file| file.unwrap().path());
    let found = files.filter(|path| path.extension().is_some_and(|it| it == "log")).find_map(|path| {
        let place = fs::read(&path).unwrap().windows(text.len()).position(|bytes| bytes == text.as_bytes())?;
        Some((fs::File::options().write(true).open(path).unwrap(), place as u64))
    });
    let (file, place) = found.expect("the event is in a log");
    std::os::unix::fs::FileExt::write_all_at(&file, b"#", place).unwrap();
}
