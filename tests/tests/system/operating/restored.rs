//! What a restored broker has, and how its subscribers, its databases and its network take it.

use tidings_tests::{Adapter, Database, Network};

use super::*;

/// Each line's `n`, or else its notice.
fn outline(broker: &Broker, from: &str) -> Value {
    read(broker, "T", from).iter().map(|line| line.get("notice").unwrap_or(&line["data"]["n"]).clone()).collect()
}

fn last_cursor(broker: &Broker) -> String {
    read(broker, "T", "start").last().unwrap()["cursor"].as_str().unwrap().into()
}

#[test]
fn definitions_positions_dead_letters_keys_and_expired_state_come_back() {
    let mut broker = broker_with(&["--retain-size", "600KiB"]);
    broker.tidings(&["advertise", "Stock", "id int, note text", "--key", "id"]).run().success();
    for id in 0..8 {
        post(&broker, "/v1/types/Stock/events?source=shelf", json!({"id": id, "note": "x".repeat(100_000)}));
    }
    eventually_blocking("the first events have gone", || {
        let source = get(&broker, "/v1/sources/shelf");
        source["first"] != 1 && source["bytes"].as_u64() < Some(600 << 10)
    });
    limit_attempts(&broker, 1);
    publish(&broker, 1..=3);
    assert_eq!([work(&broker, "ack"), work(&broker, "nack")], [1, 2]);
    create(&broker, "/v1/republishers/all", json!({"type": "T"}));
    let turtle = "<> <http://example.com/floor> 2 .";
    http::put(broker.at("/v1/sources/shelf/metadata")).body("text/turtle", turtle).send().expect_status(201);
    let state = |broker: &Broker| {
        let text = |path| http::get(broker.at(path)).send().expect_status(200).text();
        let latest = read(broker, "Stock", "latest").iter().map(|event| event["id"].clone()).collect::<Vec<_>>();
        let events =
            read(broker, "T", "start").iter().map(|event| json!([event["id"], event["time"]])).collect::<Vec<_>>();
        let texts = ["/v1/types", "/v1/subscriptions/jobs/dead-letters", "/v1/sources/shelf/metadata"].map(text);
        (texts, latest, events, get(broker, "/v1/network")["name"].clone())
    };
    let (before, backup) = (state(&broker), Backup::of(&broker));
    assert_eq!((before.1.len(), work(&broker, "ack")), (8, 3));

    backup.restore(&mut broker);
    assert_eq!(state(&broker), before);
    assert_eq!(get(&broker, "/v1/republishers/all")["type"], "T");
    assert_eq!(publishing(&broker.url(), 3, "").send().json()["duplicate"], true);
    assert_eq!(work(&broker, "ack"), 3);
    post(&broker, "/v1/subscriptions/jobs/redrive", json!({"all": true}));
    assert_eq!(work(&broker, "ack"), 2);
}

#[test]
fn a_cursor_from_after_the_backup_is_told_of_a_fork() {
    let mut broker = broker_with(&[]);
    publish(&broker, 1..=1);
    let (older, backup) = (last_cursor(&broker), Backup::of(&broker));
    publish(&broker, 11..=12);
    let newer = last_cursor(&broker);
    backup.restore(&mut broker);

    assert_eq!(outline(&broker, &newer), json!(["fork"]));
    publish(&broker, 21..=23);
    assert_eq!(outline(&broker, &newer), json!(["fork", 21, 22, 23]));
    assert_eq!(outline(&broker, &older), json!([21, 22, 23]));
    assert_eq!(Metrics::at(&broker.url()).get("tidings_forks_total"), 2.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_database_refills_it_within_the_grace_period_and_after_that_there_is_a_gap() {
    let (database, mut broker) = (Database::installed().await, Broker::start());
    database.execute("CREATE TABLE t (n int PRIMARY KEY); SELECT tidings.watch('t', type => 'T')").await;
    let holds = |broker: &Broker, last: u64| {
        eventually_blocking("the broker has the events", || get(broker, "/v1/sources")["sources"][0]["last"] == last);
    };
    let mut adapter = Adapter::start(&database, &broker);
    database.execute("INSERT INTO t VALUES (1)").await;
    holds(&broker, 1);
    let backup = Backup::of(&broker);
    database.execute("INSERT INTO t VALUES (2), (3)").await;
    holds(&broker, 3);
    let newer = last_cursor(&broker);

    backup.restore(&mut broker);
    database.execute("INSERT INTO t VALUES (4)").await;
    holds(&broker, 4);
    assert_eq!((outline(&broker, "start"), outline(&broker, &newer)), (json!([1, 2, 3, 4]), json!([4])));

    adapter.kill();
    let _adapter = Adapter::start_with(&database.url(), &broker.url(), &["--grace", "0s"]);
    let is_cleaned = async || database.rows("SELECT 1 FROM tidings._ring").await.is_empty();
    tidings_tests::eventually("the outbox is cleaned", is_cleaned).await;
    backup.replace_folder(&mut broker);
    database.execute("INSERT INTO t VALUES (5)").await;
    broker.restart();
    holds(&broker, 5);
    assert_eq!(outline(&broker, "start"), json!([1, "gap", 5]));
}

#[test]
fn it_joins_its_network_again_whose_subscriptions_hear_of_the_fork() {
    let mut network = Network::start(2, &[]);
    define(&network[0]);
    let publish_at_home = |network: &Network, numbers| publish(&network[1], numbers);
    publish_at_home(&network, 1..=1);
    let backup = Backup::of(&network[1]);
    publish_at_home(&network, 11..=11);
    assert_eq!([work(&network[0], "ack"), work(&network[0], "ack")], [1, 11]);

    backup.restore(&mut network[1]);
    network.wait_until_whole();
    publish_at_home(&network, 21..=21);
    let mut heard = Vec::new();
    eventually_blocking("the new event is handed out", || {
        let pulled = post(&network[0], "/v1/subscriptions/jobs/pull", json!({"wait": "1s"}));
        heard.extend(pulled["notices"].as_array().unwrap().iter().map(|notice| notice["notice"].clone()));
        heard.extend(pulled["messages"].as_array().unwrap().iter().map(|it| it["event"]["data"]["n"].clone()));
        heard.contains(&json!(21))
    });
    heard.retain(|one| one != "unavailable");
    assert_eq!(json!(heard), json!(["fork", 21]));
}
