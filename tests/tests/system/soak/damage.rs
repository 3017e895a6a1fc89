//! One broker on the soak's disk: that a power cut can do harm, and single cases of damage.

use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde_json::json;
use tempfile::TempDir;
use tidings_pg_scratch::ReservedPort;
use tidings_tests::{Signal, eventually_blocking, http, seeded_rng, tidings};

use super::audit::parse;
use super::checker::{Item, Row, Truth, Written, Wrong, events};
use super::disk::{Disk, Loss, Mode};
use super::flips::{flip, log_files, places_after};
use super::service::Service;
use super::site::fetch;

struct Subject {
    service: Service,
    disk: Disk,
    url: String,
    written: Written,
    _port: ReservedPort,
    _folder: TempDir,
}

impl Subject {
    fn start() -> Self {
        let (folder, port) = (TempDir::with_prefix("tidings-damage-").unwrap(), ReservedPort::new().unwrap());
        let (disk, address) = (Disk::new(folder.path().join("disk")), format!("127.0.0.1:{}", port.number()));
        let service = Service::new(folder.path(), "broker", &["broker", "--listen", &address], &[]);
        let (service, url) = (service.with(disk.environment()), format!("http://{address}"));
        service.try_start().unwrap();
        let attributes = "id int, batch int, account int, version int, amount int, note text";
        tidings(&["advertise", "Entry", attributes, "--key", "account", "--broker", &url]).run().success();
        Self { service, disk, url, written: Written::default(), _port: port, _folder: folder }
    }

    /// One publish, in which each row has a key of its own.
    fn publish(&mut self, ids: RangeInclusive<i64>, note: &str) {
        let row = |id| Row { id, batch: *ids.start(), account: id, version: 1, amount: 4, note: note.into() };
        let rows: Vec<_> = ids.clone().map(row).collect();
        http::post(format!("{}/v1/types/Entry/events?source=s", self.url)).json(&json!(rows)).send().expect_status(200);
        self.written.committed.entry("s".into()).or_default().extend(rows);
    }

    fn try_read(&self, from: &str) -> Option<String> {
        fetch(&format!("{}/v1/types/Entry/events?from={from}&until=now&on_gap=skip", self.url))
    }

    fn read(&self, from: &str) -> Vec<Item> {
        parse(&self.try_read(from).unwrap()).unwrap()
    }

    fn cut_power(&self, loss: Loss) {
        self.service.end(Signal::SIGKILL);
        self.disk.cut_power(loss, &mut seeded_rng());
        self.service.try_start().unwrap();
    }

    fn store(&self) -> PathBuf {
        self.disk.data().join("state.redb")
    }

    /// Flips the bit that follows each `text` in the store.
    fn flip_in_store(&self, text: &str) {
        let places = places_after(&fs::read(self.store()).unwrap(), text.as_bytes());
        assert!(!places.is_empty());
        places.into_iter().for_each(|place| flip(&self.store(), place, 0).unwrap());
    }

    fn refuses_to_start(&self) {
        self.service.try_start().expect_err("the broker refuses").exits_with(1).says("state.redb").says("damaged");
    }
}

#[test]
fn a_power_cut_loses_what_was_acknowledged_only_if_syncs_do_nothing() {
    for (mode, expected) in [(Mode::Sound, None), (Mode::SyncsLie, Some(Wrong::Lost))] {
        let mut subject = Subject::start();
        subject.publish(1..=3, "early");
        subject.disk.set(mode);
        subject.publish(4..=6, "late");
        subject.cut_power(Loss::Drop);
        let found = Truth::new(&subject.written, &subject.read("start")).err();
        assert_eq!(found.map(|(wrong, _)| wrong), expected);
    }
}

#[test]
fn a_power_cut_soon_after_a_start_does_not_make_old_damage_the_end_of_a_log() {
    for _ in 0..8 {
        let mut subject = Subject::start();
        subject.publish(1..=1, "rotten");
        subject.publish(2..=2, "sound");
        subject.service.end(Signal::SIGKILL);
        subject.disk.write_back();
        let segment = &log_files(&subject.disk.data(), "log")[0];
        flip(segment, places_after(&fs::read(segment).unwrap(), b"rot")[0], 0).unwrap();
        subject.service.try_start().unwrap();
        subject.cut_power(Loss::Tear);
        let items = subject.read("start");
        assert!(matches!(&items[..], [Item::Damaged(_), Item::Event(event)] if event.data.id == 2), "{items:?}");
    }
}

#[test]
fn a_store_that_was_damaged_after_an_orderly_stop_is_refused() {
    let mut subject = Subject::start();
    subject.publish(1..=1, "precious");
    assert_eq!(subject.read("latest").len(), 1);
    subject.service.end(Signal::SIGTERM);
    subject.flip_in_store("\"amount\":");
    subject.refuses_to_start();
}

#[test]
fn damage_to_the_last_commit_of_a_store_is_not_taken_for_a_torn_write() {
    let subject = Subject::start();
    tidings(&["advertise", "Newest", "unmistakable int", "--broker", &subject.url]).run().success();
    subject.service.end(Signal::SIGKILL);
    subject.flip_in_store("unmistak");
    subject.refuses_to_start();
    // It is no different the second time, when the store itself looks sound.
    subject.refuses_to_start();
}

#[test]
fn a_store_that_is_damaged_while_the_broker_runs_is_not_served() {
    let mut subject = Subject::start();
    // More than the store caches.
    for first in [1, 41, 81, 121] {
        subject.publish(first..=first + 39, &"x".repeat(60_000));
    }
    assert_eq!(subject.read("latest").len(), 160);
    subject.flip_in_store("\"amount\":");

    let url = format!("{}/v1/types/Entry/events?from=latest&until=now", subject.url);
    if let Ok(mut stream) = http::get(url).header("accept", "application/x-ndjson").try_send() {
        while let Ok(Some(line)) = stream.try_next_line() {
            assert!(events(&parse(&line).unwrap_or_default()).all(|event| event.data.amount == 4));
        }
    }
    eventually_blocking("the broker exits", || subject.service.tend().is_err_and(|exit| exit.contains("damaged")));
}
