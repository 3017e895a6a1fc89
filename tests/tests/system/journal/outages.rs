//! A journal whose RabbitMQ is away.

use tidings_tests::{Rabbit, Signal, eventually_blocking, http};

use super::*;
use crate::operating::Metrics;

#[test]
fn a_broker_waits_for_rabbitmq_resumes_unaided_and_can_be_stopped_meanwhile() {
    let mut rabbit = Rabbit::start();
    let line = Line::on(&rabbit);
    let mut broker = line.found();
    let url = broker.url();

    // This one is stopped with an event on its disk that RabbitMQ never got.
    let other_line = Line::on(&rabbit);
    let mut other = other_line.found();
    publish(&other, 1..=1);
    rabbit.wait_until_streams_would_survive();

    let told = under_load(&url, |further| {
        further();
        rabbit.freeze();
        let waiting = publishing(&other.url(), 2, "never answered");
        let waiting = std::thread::spawn(|| answer(waiting));
        let logs = other.data_folder().join("logs");
        eventually_blocking("the event is on the disk", || {
            let files = std::fs::read_dir(&logs).unwrap().flat_map(|log| log.unwrap().path().read_dir().unwrap());
            let mut contents = files.filter_map(|file| std::fs::read(file.unwrap().path()).ok());
            contents.any(|bytes| String::from_utf8_lossy(&bytes).contains("never answered"))
        });
        assert_eq!(kept(&other), [1], "an event was delivered before the journal had it");
        rabbit.kill();

        eventually_blocking("the broker is not ready", || http::get(format!("{url}/readyz")).send().status == 503);
        tidings(&["health", "--broker", &url]).run().exits_with(1).says("cannot reach its journal");
        tidings(&["health", "--live", "--broker", &url]).run().success();
        eventually_blocking("the other knows too", || http::get(other.at("/readyz")).send().status == 503);
        let metrics = Metrics::at(&other.url());
        assert_eq!((metrics.get("tidings_journal_up"), metrics.get("tidings_ready")), (0.0, 0.0));
        assert!(
            metrics.get("tidings_journal_pending_writes") > 0.0 && metrics.get("tidings_journal_lag_seconds") > 0.0
        );
        let refusal = publishing(&url, -1, "").send().expect_status(503).json();
        assert!(refusal["detail"].as_str().unwrap().contains("cannot reach its journal"), "{refusal}");
        other.stop();
        assert_eq!(waiting.join().unwrap(), None);
        let mut starting = other_line.spawn(other.data_folder());
        starting.wait_for_stderr("waiting for the journal");
        starting.signal(Signal::SIGTERM);
        assert!(starting.wait().success());

        rabbit.restart();
        further();
        http::get(format!("{url}/readyz")).send().expect_status(200);
    });
    broker.kill();
    assert_has_all(&line.start(), &told);

    other.restart();
    assert_eq!(kept(&other), [1, 2]);
    other.kill();
    assert_eq!(kept(&other_line.start()), [1, 2]);
}
