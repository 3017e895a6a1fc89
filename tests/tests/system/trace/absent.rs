//! Events that are not found, and all that can hide one.

use tidings_tests::{Adapter, Database, Network, eventually};

use super::*;

/// The answer, and each source's name and state.
fn coverage(trace: &Value) -> Value {
    let sources = trace["sources"].as_array().unwrap().iter().map(|one| json!([one["source"], one["state"]]));
    json!([trace["answer"], Vec::from_iter(sources)])
}

#[test]
fn never_published_says_what_was_searched() {
    let broker = Broker::start();
    advertise(&broker);
    let promise = ["--key", "id", "--source", "us", "--where", "region = 'US'"];
    broker.tidings(&["advertise", "Order", "id int, total numeric, region text"]).args(&promise).run().success();
    broker.tidings(&["publish", "Order", "--source", "us"]).stdin(r#"{"id": 2, "region": "US"}"#).run().success();
    publish(&broker, json!({"id": 1, "region": "EU"}));

    let filter = "id = 2 AND region = 'EU'";
    assert_eq!(
        coverage(&trace(&broker, filter)),
        json!(["never_published", [["shop", "searched"], ["us", "ruled_out"]]])
    );
    let printed = command(&broker, filter).args(&["--since", "start"]).run().success().stdout;
    assert!(
        printed.starts_with(&format!("never published: there is no event of Order where {filter}, since the start"))
    );
    assert!(printed.contains("ruled out  its events all satisfy region = 'US'"), "{printed}");

    assert!(!printed.contains("older events"), "{printed}");
    let printed = command(&broker, "id = 1").args(&["--since", "0s"]).run().success().stdout;
    assert!(printed.contains("older events were not searched"), "{printed}");

    let answer = |since| command(&broker, "id = 1").args(&["--json", "--since", since]).run().success().json();
    assert_eq!([&answer("2h")["answer"], &answer("0s")["answer"]], ["found", "never_published"]);

    // An event on which the filter fails may be the one.
    let failing = trace(&broker, "1 / (id - 1) = 5");
    assert!(failing["answer"] == "inconclusive" && failing["notes"].to_string().contains("by zero"), "{failing}");
}

#[test]
fn retention_makes_an_answer_inconclusive_and_says_who_missed_what() {
    let mut broker = Broker::start();
    advertise(&broker);
    put(&broker, "quick", json!({}));
    put(&broker, "skips", json!({"on_gap": "skip"}));
    put(&broker, "stops", json!({}));
    publish(&broker, json!({"id": 1, "total": 1}));
    ["quick", "skips", "stops"].into_iter().for_each(|name| acknowledge(&broker, name));
    publish(&broker, json!([{"id": 2, "total": 2}, {"id": 2, "total": 3}]));
    (0..2).for_each(|_| acknowledge(&broker, "quick"));
    put(&broker, "late", json!({}));
    broker.restart_with(&["--retain", "1s", "--hold-size", "1B"]);
    eventually_blocking("the events go", || http::get(broker.at("/v1/sources/shop")).send().json()["first"] == 4);
    // What the subscriptions had read ahead is only in memory.
    broker.restart();
    eventually_blocking("the gap is skipped", || {
        http::get(broker.at("/v1/subscriptions/skips")).send().json()["dead"] == 1
    });

    let gone = trace(&broker, "total = 2");
    assert_eq!(coverage(&gone), json!(["inconclusive", [["shop", "partly"]]]));
    let verdicts = json!([["late", "before_start"], ["quick", "read"], ["skips", "expired"], ["stops", "expired"]]);
    assert_eq!(summary(&gone["gaps"][0]), verdicts);
    let printed = command(&broker, "total = 2").run().success().stdout;
    assert!(printed.starts_with("cannot tell") && !printed.contains("never published"), "{printed}");
    assert_eq!(printed.matches("events 2 to 3 expired before it read them").count(), 2, "{printed}");

    // The newest of each key is still in the latest state.
    let verdicts =
        json!([["late", "before_start"], ["quick", "delivered"], ["skips", "expired"], ["stops", "expired"]]);
    assert_eq!(summary(&trace(&broker, "total = 3")["events"][0]), verdicts);
    assert_is(&verdict(&broker, "total = 1", "stops"), "delivered", "");
    let recent = command(&broker, "total = 2").args(&["--since", "0s", "--json"]).run().success().json();
    assert_eq!(recent["answer"], "never_published");
}

#[test]
fn any_broker_answers_and_none_takes_silence_for_absence() {
    let mut network = Network::start(3, &[]);
    advertise(&network[0]);
    put(&network[1], "q", json!({}));
    publish(&network[0], json!({"id": 1}));
    acknowledge(&network[1], "q");
    for broker in network.brokers() {
        let found = &trace(broker, "id = 1")["events"][0]["subscriptions"][0];
        assert_eq!([&found["name"], &found["owner"], &found["verdict"]], ["q", "b1", "delivered"]);
    }
    assert_eq!(trace(&network[2], "id = 2")["answer"], "never_published");

    network[1].stop();
    assert_is(&verdict(&network[2], "id = 1", "q"), "unknown", "broker b1 does not answer");
    network[0].stop();
    assert_eq!(coverage(&trace(&network[2], "id = 1")), json!(["inconclusive", [["shop", "unreachable"]]]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_database_without_its_adapter_may_still_have_the_event() {
    let (database, broker) = (Database::installed().await, Broker::start());
    database.execute("CREATE TABLE t (id int PRIMARY KEY); SELECT tidings.watch('t'), tidings.set_source('db')").await;
    let mut adapter = Adapter::start(&database, &broker);
    let traced = || broker.tidings(&["trace", "t", "--where", "id = 1", "--json"]).run();
    let is =
        |expected: Value| Some(traced()).is_some_and(|one| one.status.success() && coverage(&one.json()) == expected);
    eventually("it is searched", async || is(json!(["never_published", [["db", "searched"]]]))).await;
    adapter.kill();
    database.execute("INSERT INTO t VALUES (1)").await;
    eventually("it lags", async || is(json!(["inconclusive", [["db", "lagging"]]]))).await;
    adapter.restart();
    eventually("it is found", async || is(json!(["found", [["db", "searched"]]]))).await;
}
