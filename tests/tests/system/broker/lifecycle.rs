//! Starting and stopping a broker.

use std::{fs, net::TcpStream};

use tidings_tests::{Run, binary, tidings};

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

#[tokio::test(flavor = "multi_thread")]
async fn neither_sources_nor_connections_use_up_the_descriptors_that_writing_needs() {
    let folder = tempfile::TempDir::new().unwrap();
    let script = r#"ulimit -n 100 && exec "$0" broker --listen 127.0.0.1:0 --data "$1""#;
    let broker = Run::program("sh").args(&["-c", script]).arg(binary()).arg(folder.path()).spawn();
    let url = broker.wait_for_stderr("listening on").rsplit(' ').next().unwrap().to_owned();
    let client = tidings_client::Client::connect(&url).await.unwrap();
    client.advertise(tidings_client::EventType::parse("T", "n int", &[]).unwrap()).send().await.unwrap();

    let crowd: Vec<_> = (0..110).map(|_| TcpStream::connect(&url["http://".len()..]).unwrap()).collect();
    crowd[30].set_read_timeout(Some(std::time::Duration::from_secs(25))).unwrap();
    assert_eq!(std::io::read_to_string(&crowd[30]).unwrap(), "", "it gives way before its headers are overdue");
    for source in 0..120 {
        client.publisher("T").source(&source.to_string()).publish(&json!({})).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_databases_end_does_not_stop_the_others() {
    let (kept, removed) = (tidings_tests::Database::new().await, tidings_tests::Database::new().await);
    let mut broker = Broker::start_with(&["--database", &kept.url(), "--database", &removed.url()]);
    for database in [&kept, &removed] {
        broker.process().wait_for_stderr(&format!("draining source {:?}", database.name()));
    }
    tidings(&["uninstall", "--database", &removed.url()]).run().success();
    broker.process().wait_for_stderr("an adapter has stopped");
    let mut subscriber = broker.subscribe(&["t", "--wait"]);
    kept.execute("CREATE TABLE t (n int PRIMARY KEY); SELECT tidings.watch('t'); INSERT INTO t VALUES (1)").await;
    assert_eq!(subscriber.next_json()["data"]["n"], 1);
}
