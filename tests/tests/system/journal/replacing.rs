//! A broker of the same name on an empty disk.

use serde_json::json;
use tempfile::TempDir;
use tidings_tests::{Adapter, Broker, Database, Network, Rabbit, Signal, eventually_blocking, http};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_replacement_has_every_acknowledged_event_subscription_and_cursor() {
    let database = Database::installed().await;
    database.execute("CREATE TABLE rows (n int PRIMARY KEY); SELECT tidings.watch('rows')").await;
    database.execute("INSERT INTO rows SELECT generate_series(1, 500)").await;
    let line = Line::on(Rabbit::shared());
    let mut broker = line.found();
    let adapter = Adapter::start(&database, &broker);
    let has_rows = |broker: &Broker, count| {
        http::get(broker.at("/v1/types/rows")).send().status == 200 && read(broker, "rows", "start").len() == count
    };
    eventually_blocking("the rows arrive", || has_rows(&broker, 500));

    let (mut rows, mut early) = (Vec::new(), Vec::new());
    let told = under_load(&broker.url(), |further| {
        further();
        broker.restart();
        further();
        (rows, early) = (read(&broker, "rows", "start"), read(&broker, "T", "start"));
        further();
        broker.kill();
    });
    drop((adapter, broker));

    let mut replacement = line.start();
    replacement.process().wait_for_stderr("rebuilding from the journal");
    let without_cursor = |events: &[Value]| {
        events.iter().map(|event| [&event["id"], &event["time"], &event["data"]].map(Value::clone)).collect::<Vec<_>>()
    };
    let all = read(&replacement, "T", "start");
    assert_eq!(without_cursor(&all[..early.len()]), without_cursor(&early));
    assert_eq!(without_cursor(&read(&replacement, "rows", "start")), without_cursor(&rows));
    let resumed = read(&replacement, "T", early.last().unwrap()["cursor"].as_str().unwrap());
    assert_eq!(numbers(&resumed), numbers(&all[early.len()..]));
    for n in [told.published.first(), told.published.last()] {
        assert_eq!(answer(publishing(&replacement.url(), *n.unwrap(), "")).unwrap()["duplicate"], true);
    }
    assert_has_all(&replacement, &told);

    database.execute("INSERT INTO rows VALUES (501)").await;
    let _adapter = Adapter::start(&database, &replacement);
    eventually_blocking("the database goes on, with no fork", || has_rows(&replacement, 501));
    assert_eq!(numbers(&read(&replacement, "rows", rows[498]["cursor"].as_str().unwrap())), [500, 501]);
    assert!(!replacement.process().stderr().contains(Rabbit::shared().password()));
}

#[test]
fn a_replacement_has_the_metadata_as_it_was_last_changed() {
    let line = Line::on(Rabbit::shared());
    let mut broker = line.start();
    for source in ["kept", "deleted"] {
        broker.tidings(&["metadata", "put", source]).stdin("<> <urn:x> 1 .").run().success();
    }
    broker.tidings(&["metadata", "delete", "deleted"]).run().success();
    let update = "DELETE { ?s <urn:x> 1 } INSERT { ?s <urn:x> 2 } WHERE { ?s <urn:x> 1 }";
    broker.tidings(&["sparql", "--update", update]).run().success();
    broker.kill();
    drop(broker);

    let answer = line.start().tidings(&["sparql", "SELECT ?s ?x { ?s <urn:x> ?x }"]).run().success().stdout;
    assert_eq!(answer, "?s\t?x\n<urn:tidings:source:kept>\t2\n");
}

#[test]
fn a_frozen_predecessor_that_wakes_acknowledges_nothing_and_cannot_come_back() {
    let line = Line::on(Rabbit::shared());
    let mut old = line.found();
    publish(&old, 1..=3);
    let (url, (_, acks)) = (old.url(), pull(&old.url()).unwrap());
    old.process().signal(Signal::SIGSTOP);
    let mut new = line.start();
    publish(&new, 4..=4);

    // The kernel takes these requests, so that they are there the moment that the broker wakes.
    let requests = [
        ("POST", EVENTS.to_string(), json!({"n": 99})),
        ("POST", format!("{JOBS}/ack"), acks),
        ("PUT", "/v1/subscriptions/late".into(), json!({"type": "T"})),
    ];
    let sockets = requests.map(|(method, path, body)| {
        let (mut socket, body) = (std::net::TcpStream::connect(&url["http://".len()..]).unwrap(), body.to_string());
        let head = format!("{method} {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n", body.len());
        std::io::Write::write_all(&mut socket, (head + &body).as_bytes()).unwrap();
        socket
    });
    old.process().signal(Signal::SIGCONT);
    assert_fails(old.process(), "fenced");
    for socket in sockets {
        let answer = std::io::read_to_string(socket).unwrap_or_default();
        assert!(answer.is_empty() || answer.starts_with("HTTP/1.1 503"), "{answer}");
    }

    for _ in 0..2 {
        assert_fails(&mut line.spawn(old.data_folder()), "start it with an empty folder");
    }
    publish(&new, 5..=5);
    new.kill();
    let third = line.start();
    assert_eq!((kept(&third), subscriptions(&third)), (vec![1, 2, 3, 4, 5], vec!["jobs".into()]));
    assert_has_all(&third, &Told::default());
}

#[test]
fn a_rebuild_is_whole_after_the_stream_has_dropped_its_head_and_after_being_killed() {
    let line = Line::on(Rabbit::shared()).with(&["--retain-size", "4MiB"]);
    let mut broker = line.found();
    subscribe(&broker, "removed");
    publishing(&broker.url(), 1, "").query("source", "quiet").send().expect_status(200);
    let cursor = read(&broker, "T", "start")[0]["cursor"].as_str().unwrap().to_string();
    let note = "x".repeat(200_000);
    for n in 2..=100 {
        publishing(&broker.url(), n, &note).send().expect_status(200);
    }
    http::delete(broker.at("/v1/subscriptions/removed")).send();
    broker.kill();

    let folder = TempDir::new().unwrap();
    let mut first_try = line.spawn(folder.path());
    first_try.wait_for_stderr("dropped its first");
    first_try.kill();
    line.spawn(folder.path()).wait_for_stderr("listening on");

    let replacement = line.start();
    assert_eq!(subscriptions(&replacement), ["jobs"]);
    let (gaps, events): (Vec<_>, Vec<_>) =
        read(&replacement, "T", &cursor).into_iter().partition(|line| line["notice"] == "gap");
    let first = numbers(&events)[0];
    assert!(!gaps.is_empty() && gaps.iter().all(|gap| gap["cause"] == "expired"), "{gaps:?}");
    assert!(first <= 90 && numbers(&events).ends_with(&(90..=100).collect::<Vec<_>>()), "{:?}", numbers(&events));
    let receipt = answer(publishing(&replacement.url(), 101, "").query("source", "quiet")).unwrap();
    assert_eq!(receipt["first"], 2, "a source whose events have all gone keeps its numbering");
}

#[test]
fn a_replacement_takes_its_place_in_a_network_and_keeps_it() {
    let network = Network::start(1, &[]);
    let line = Line::on(Rabbit::shared()).with(&["--join", &network.public_url(0)]);
    let mut old = line.found();
    publish(&old, 1..=2);
    old.process().signal(Signal::SIGSTOP);
    let new = line.start();
    old.process().signal(Signal::SIGCONT);
    assert!(!old.process().wait().success());

    publish(&new, 3..=3);
    let other = &network.brokers()[0];
    eventually_blocking("the subscription answers through another broker", || pull(&other.url()).is_some());
    eventually_blocking("the events are read through it", || read(other, "T", "start").len() == 3);
    assert_eq!(kept(other), [1, 2, 3]);
}

#[test]
#[ignore = "starts three RabbitMQ nodes"]
fn a_replacement_has_everything_from_a_cluster_that_lost_a_node() {
    let mut nodes = Rabbit::cluster(3);
    let line = Line::on(&nodes[0]).with(&["--journal", &nodes[1].url(), "--journal", &nodes[2].url()]);
    let mut broker = line.found();
    let told = under_load(&broker.url(), |further| {
        further();
        // The node that a stream is declared at leads it.
        nodes[0].kill();
        further();
        broker.process().signal(Signal::SIGSTOP);
        let mut replacement = line.start();
        broker.process().signal(Signal::SIGCONT);
        assert_fails(broker.process(), "fenced");
        replacement.kill();
    });
    drop(broker);
    assert_has_all(&line.start(), &told);
}
