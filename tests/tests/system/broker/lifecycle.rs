//! Starting and stopping a broker.

use std::fs;

use tidings_tests::{Run, tidings};

use super::*;

fn second_broker(first: &Broker) -> Run {
    tidings(&["broker", "--listen", "127.0.0.1:0", "--data"]).arg(first.data_folder())
}

#[test]
fn a_second_broker_on_the_same_folder_is_refused() {
    let broker = broker();
    second_broker(&broker).run().exits_with(1).says("another broker is using");
    publish(&broker, [1]);
}

#[test]
fn a_signal_stops_it_cleanly_with_subscribers_connected() {
    let mut broker = broker();
    http::get(broker.at("/readyz")).send().expect_status(200);
    let _stream = http::get(broker.at(EVENTS)).send().expect_status(200);
    let mut subscriber = broker.subscribe(&["T"]);
    let before = publish(&broker, [1]);
    assert!(broker.stop().success());

    broker.restart();
    let after = publish(&broker, [2]);
    assert_eq!(
        (&after["source"], &after["incarnation"], &after["first"]),
        (&before["source"], &before["incarnation"], &json!(2))
    );
    assert_eq!(outline(&[subscriber.next_json(), subscriber.next_json()]), json!([1, 2]));
}

#[test]
fn a_folder_that_it_cannot_read_whole_is_refused() {
    let mut broker = broker();
    publish(&broker, [1]);
    broker.kill();
    fs::remove_file(broker.data_folder().join("state.redb")).unwrap();
    second_broker(&broker).run().exits_with(1).says("state.redb");
    fs::write(broker.data_folder().join("broker.json"), r#"{"format": 2}"#).unwrap();
    second_broker(&broker).run().exits_with(1).says("newer Tidings");
}
