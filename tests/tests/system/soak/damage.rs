//! One broker on the soak's disk: that a power cut can do harm, and single cases of damage.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::json;
use tempfile::TempDir;
use tidings_pg_scratch::ReservedPort;
use tidings_tests::{Signal, eventually_blocking, http, seeded_rng, tidings};

use super::audit::parse;
use super::checker::{Item, Row, Truth, Written, Wrong, events};
use super::disk::{Disk, Loss, Mode};
use super::flips::{flip, is_told, log_files, places_after};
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
        // A segment is an eighth of this size.
        let args = ["broker", "--listen", &address, "--hold-size", "2MiB"];
        let service = Service::new(folder.path(), "broker", &args, |_| false);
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

    /// Flips the bit that follows the first `text` in the first segment, and gives that file.
    fn flip_in_log(&self, text: &str) -> PathBuf {
        let segment = log_files(&self.disk.data(), "log").remove(0);
        flip(&segment, places_after(&fs::read(&segment).unwrap(), text.as_bytes())[0], 0).unwrap();
        segment
    }

    fn starts_and_tells_of(&self, files: &[&Path]) {
        self.service.try_start().unwrap();
        let said = self.service.stderr();
        assert!(files.iter().all(|file| is_told(file, &said)), "{said}");
    }

    fn refuses_to_start(&self) {
        self.service.try_start().expect_err("the broker refuses").exits_with(1).says("state.redb").says("damaged");
    }
}

#[test]
fn a_store_whose_growth_was_cut_short_opens() {
    let mut subject = Subject::start();
    subject.publish(1..=10, "kept");
    subject.service.end(Signal::SIGKILL);
    let store = fs::File::options().write(true).open(subject.store()).unwrap();
    store.set_len(store.metadata().unwrap().len() + 5000).unwrap();
    subject.service.try_start().unwrap();
    assert_eq!(subject.try_read("start").unwrap().matches("kept").count(), 10);

    subject.service.end(Signal::SIGKILL);
    store.set_len(5000).unwrap();
    subject.refuses_to_start();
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
        subject.flip_in_log("rot");
        subject.service.try_start().unwrap();
        subject.cut_power(Loss::Tear);
        let items = subject.read("start");
        assert!(matches!(&items[..], [Item::Damaged(_), Item::Event(event)] if event.data.id == 2), "{items:?}");
    }
}

#[test]
fn a_segment_whose_name_was_not_synced_before_a_restart_outlasts_a_power_cut() {
    let mut subject = Subject::start();
    subject.publish(1..=5, &"x".repeat(60_000));
    subject.disk.set(Mode::FolderSyncsFail);
    let publish =
        http::post(format!("{}/v1/types/Entry/events?source=s", subject.url)).json(&json!({"id": 0, "account": 0}));
    assert!(!publish.try_send().is_ok_and(|answer| answer.status == 200));
    subject.service.end(Signal::SIGKILL);
    assert_eq!(log_files(&subject.disk.data(), "log").len(), 2);

    subject.disk.set(Mode::Sound);
    subject.service.try_start().unwrap();
    subject.publish(6..=6, "late");
    subject.cut_power(Loss::Drop);
    assert_eq!(Truth::new(&subject.written, &subject.read("start")).err(), None);
}

#[test]
fn damaged_notes_are_told_and_do_not_make_old_damage_the_end_of_a_log() {
    let mut subject = Subject::start();
    subject.publish(1..=1, "rotten");
    subject.publish(2..=2, "sound");
    subject.service.end(Signal::SIGKILL);
    let segment = subject.flip_in_log("rot");
    let (of_log, of_store) = (segment.with_file_name("synced"), subject.disk.data().join("state.synced"));
    let files = [&*segment, &*of_log, &*of_store];
    files.iter().for_each(|file| flip(file, 1, 0).unwrap());
    subject.starts_and_tells_of(&files);
    let items = subject.read("start");
    assert!(matches!(&items[..], [Item::Damaged(_), Item::Event(event)] if event.data.id == 2), "{items:?}");

    // Now nothing says whether the log's end was torn or has been lost.
    subject.service.end(Signal::SIGKILL);
    flip(&of_log, 1, 0).unwrap();
    let bytes = fs::read(&segment).unwrap();
    fs::write(&segment, &bytes[..bytes.len() - 1]).unwrap();
    subject.service.try_start().expect_err("the broker refuses").exits_with(1).says("which events were acknowledged");
}

#[test]
fn a_json_file_with_a_flipped_bit_is_refused() {
    let subject = Subject::start();
    subject.service.end(Signal::SIGKILL);
    let file = subject.disk.data().join("broker.json");
    for place in 0..fs::read(&file).unwrap().len() {
        flip(&file, place, 0).unwrap();
        let outcome = subject.service.try_start().expect_err("the broker refuses").exits_with(1);
        assert!(is_told(&file, &outcome.stderr), "byte {place}: {}", outcome.stderr);
        flip(&file, place, 0).unwrap();
    }
    subject.service.try_start().unwrap();
}

#[test]
fn a_broker_goes_by_the_clock_that_it_is_given() {
    const MIDDLE_OF_2100_MS: i64 = 4_118_000_000_000;
    let mut subject = Subject::start();
    subject.disk.set_clock(MIDDLE_OF_2100_MS - SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64);
    subject.publish(1..=1, "early");
    let events = subject.try_read("start").unwrap();
    assert!(events.contains("\"time\":\"2100-"), "{events}");
}

#[test]
fn a_store_that_was_damaged_after_an_orderly_stop_is_refused() {
    let mut subject = Subject::start();
    subject.publish(1..=1, "precious");
    assert_eq!(subject.read("latest").len(), 1);
    subject.service.end(Signal::SIGTERM);
    subject.flip_in_store("\"amount\":");
    subject.refuses_to_start();
    flip(&subject.store(), 0, 0).unwrap();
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
