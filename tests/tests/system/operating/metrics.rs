//! `/metrics`, and the alerts and the page that name them.

use std::collections::BTreeSet;

use tidings_tests::{Database, Network, Rabbit};

use super::*;

#[test]
fn counts_follow_what_publishers_subscribers_and_workers_do() {
    let broker = broker_with(&["--name", "east"]);
    limit_attempts(&broker, 2);
    let mut subscriber = broker.subscribe(&["T", "--filter", "n > 3"]);
    publish(&broker, 1..=5);
    assert_eq!([work(&broker, "ack"), work(&broker, "nack"), work(&broker, "nack")], [1, 2, 2]);
    assert_eq!([subscriber.next_json()["data"]["n"].clone(), subscriber.next_json()["data"]["n"].clone()], [4, 5]);
    assert_eq!(kept(&broker).len(), 5);
    http::get(broker.at("/v1/types/Nothing")).send().expect_status(404);
    broker.tidings(&["subscribe", "T", "--filter", "nothing > 1"]).run().exits_with(2);

    let metrics = Metrics::once(&broker.url(), r#"tidings_subscription_pending_exact{subscription="jobs"}"#, 1.0);
    for (series, value) in [
        ("tidings_ready", 1),
        ("tidings_appended_events_total", 5),
        ("tidings_log_sync_seconds_count", 5),
        ("tidings_delivered_events_total", 3 + 2 + 5),
        (r#"tidings_source_sequence{source="east",kind="broker"}"#, 5),
        (r#"tidings_subscription_state{subscription="jobs",state="active"}"#, 1),
        (r#"tidings_subscription_state{subscription="jobs",state="paused"}"#, 0),
        (r#"tidings_subscription_pending_events{subscription="jobs"}"#, 3),
        (r#"tidings_subscription_dead_letters{subscription="jobs"}"#, 1),
        (r#"tidings_subscription_attempts_total{subscription="jobs"}"#, 3),
        (r#"tidings_subscription_retries_total{subscription="jobs"}"#, 1),
        (r#"tidings_refused_requests_total{protocol="http",code="not_found"}"#, 1),
        (r#"tidings_refused_requests_total{protocol="native",code="invalid"}"#, 1),
    ] {
        assert_eq!(metrics.get(series), f64::from(value), "{series}");
    }
    assert!(metrics.get(r#"tidings_subscription_lag_seconds{subscription="jobs"}"#) > 0.0);
    assert_eq!(metrics.get("tidings_log_bytes"), get(&broker, "/v1/sources/east")["bytes"]);
    Metrics::once(&broker.url(), "tidings_streams", 1.0);
    Metrics::once(&broker.url(), "tidings_connections", 1.0);
    subscriber.kill();
    Metrics::once(&broker.url(), "tidings_connections", 0.0);
}

#[test]
fn damage_and_gaps_are_counted_and_names_stay_text() {
    let broker = broker_with(&[]);
    create(&broker, "/v1/subscriptions/a%22%7D%201%5C", json!({"type": "T", "filter": "n > 100"}));
    publishing(&broker.url(), 1, "spoilt").send().expect_status(200);
    publish(&broker, 2..=2);
    assert_eq!([work(&broker, "ack"), work(&broker, "ack")], [1, 2]);
    let before = Metrics::once(&broker.url(), r#"tidings_subscription_pending_exact{subscription="a\"} 1\\"}"#, 1.0);
    assert_eq!(before.get("tidings_damaged_reads_total"), 0.0);

    damage(&broker, "spoilt");
    assert_eq!(read(&broker, "T", "start")[0]["cause"], "damaged");
    let after = Metrics::at(&broker.url());
    assert!(after.get("tidings_damaged_reads_total") >= 1.0);
    assert!(after.get(r#"tidings_gaps_total{cause="damaged"}"#) >= 1.0);
    assert_eq!(after.get(r#"tidings_gaps_total{cause="expired"}"#), 0.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_adapter_shows_its_backlog_while_its_broker_is_down() {
    let (database, mut broker) = (Database::installed().await, Broker::start());
    database.execute("CREATE TABLE t (n int PRIMARY KEY); SELECT tidings.watch('t')").await;
    let role = database.create_role("drainer");
    database.execute(&format!("SELECT tidings.grant_adapter('{role}')")).await;
    broker.kill();
    let adapter =
        broker.tidings(&["adapter", "--metrics", "127.0.0.1:0", "--database", &database.url_as(&role)]).spawn();
    let url = adapter.wait_for_stderr("serving metrics on").rsplit(' ').next().unwrap().to_owned();
    database.execute("INSERT INTO t VALUES (1), (2), (3)").await;

    let sample = |name: &str| Metrics::at(&url).0.into_iter().find(|it| it.0.starts_with(name)).map(|it| it.1);
    eventually_blocking("the backlog shows", || sample("tidings_outbox_backlog_events") == Some(3.0));
    eventually_blocking("it has an age", || sample("tidings_outbox_backlog_seconds") > Some(0.0));
    tidings(&["health", "--timeout", "60s", "--broker", &url]).run().success();
    broker.restart();
    eventually_blocking("the backlog is gone", || sample("tidings_outbox_backlog_events") == Some(0.0));
    let connected = format!(r#"tidings_source_connected{{source="{}",kind="database"}}"#, database.name());
    Metrics::once(&broker.url(), &connected, 1.0);
    drop(adapter);
    Metrics::once(&broker.url(), &connected, 0.0);
}

/// The names of Tidings' metrics in a text, with a histogram's series under its own.
fn names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    let words = words.filter(|word| word.starts_with("tidings_") || word.starts_with("process_"));
    words
        .map(|word| ["_bucket", "_sum", "_count"].iter().find_map(|end| word.strip_suffix(end)).unwrap_or(word))
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_served_is_documented_and_the_alerts_name_nothing_else() {
    let (database, mut network) = (Database::new().await, Network::start(1, &[]));
    let (journal, name) = (Rabbit::shared().url(), Rabbit::unique_name("watched"));
    let broker = broker_with(&["--name", &name, "--journal", &journal, "--database", &database.url()]);
    create(&broker, "/v1/views/total", json!({"query": "SELECT count(*) FROM T"}));
    let polled = json!({"type": "T", "http": {"url": network[0].at("/nothing"), "every": "1h"}});
    create(&broker, "/v1/sources/polled", polled);
    publish(&broker, 1..=1);
    network.add(&[]);
    network.wait_until_whole();
    define(&network[0]);
    publish(&network[0], 1..=1);
    eventually_blocking("the event crosses the link", || kept(&network[1]) == [1]);
    Metrics::once(&network[0].url(), r#"tidings_peer_up{peer="b1"}"#, 1.0);
    assert!(Metrics::at(&network[0].url()).get(r#"tidings_peer_sent_events_total{peer="b1"}"#) >= 1.0);
    Metrics::once(&broker.url(), r#"tidings_view_ready{view="total",kind="view"}"#, 1.0);

    let mut all = String::new();
    eventually_blocking("the database gives its status", || {
        let series = [&broker, &network[0]].into_iter().flat_map(|one| Metrics::at(&one.url()).0.into_keys());
        all = series.map(|series| series.split('{').next().unwrap().to_owned() + " ").collect();
        all.contains("tidings_outbox_bytes") && all.contains("tidings_subscription_lag_seconds")
    });
    let (served, alerted) = (names(&all), names(include_str!("../../../../examples/alerts.yml")));
    assert!(alerted.len() > 10 && alerted.is_subset(&served), "{:?} are not served", &alerted - &served);
    assert_eq!(names(include_str!("../../../../docs/metrics.md")), served);
}
