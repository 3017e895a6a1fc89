//! What became of an event that is found.

use super::*;
use crate::sinks::endpoint::{Endpoint, answer};

fn shop() -> Broker {
    let broker = Broker::start();
    advertise(&broker);
    broker
}

#[test]
fn a_filter_is_blamed_by_the_terms_that_are_false_or_null() {
    let broker = shop();
    put(&broker, "q", json!({"filter": "id > 0 AND (TOTAL > 100 OR _source = 'web') AND region <> 'US' -- big"}));
    publish(&broker, json!({"id": 1, "total": 99.5}));
    let found = verdict(&broker, "id = 1", "q");
    assert_is(&found, "filtered_out", "`region <> 'US'` is NULL, with region = null");
    let values = json!([{"name": "_source", "value": "\"shop\""}, {"name": "total", "value": "99.5"}]);
    let terms = found["terms"].as_array().unwrap();
    assert!(terms[0]["term"].as_str().unwrap().contains("TOTAL > 100 OR _source = 'web'"), "{found}");
    assert_eq!((terms.len(), &terms[0]["result"], &terms[0]["values"]), (2, &json!(false), &values));
    assert_eq!(terms[1]["result"], Value::Null);
}

#[test]
fn an_event_is_followed_from_waiting_to_dead_and_on_to_delivered() {
    let mut broker = shop();
    put(&broker, "q", json!({"max_attempts": 2, "backoff": "1h", "ack_wait": "1h"}));
    publish(&broker, json!([{"id": 1, "total": 1}, {"id": 1, "total": 2}]));
    let state = |broker: &Broker, filter| verdict(broker, filter, "q")["state"].clone();
    assert_eq!(state(&broker, "total = 1"), "waiting");

    let acks = pull(&broker, "q");
    assert_eq!(state(&broker, "total = 1"), "leased");
    let first = trace(&broker, "total = 1")["events"][0]["event"]["id"].as_str().unwrap().to_owned();
    assert_is(&verdict(&broker, "total = 2", "q"), "pending", &format!("behind event {first} of the same key"));
    assert_eq!(state(&broker, "total = 2"), "held");

    post(&broker, "q/nack", json!({"acks": acks, "reason": "out of ink"}));
    broker.restart();
    let found = verdict(&broker, &format!("_id = '{first}'"), "q");
    assert_eq!(json!([found["state"], found["attempts"], found["last_error"]]), json!(["retrying", 1, "out of ink"]));
    let printed = command(&broker, "total = 1").run().success().stdout;
    assert!(printed.contains("pending: retrying  1 of 2 attempts failed, and the next is in"), "{printed}");

    put(&broker, "once", json!({"max_attempts": 1, "from": "start", "filter": "total = 1"}));
    fail(&broker, "once");
    assert_is(&verdict(&broker, "total = 1", "once"), "dead", "after 1 attempt: out of paper");
    post(&broker, "once/redrive", json!({"all": true}));
    post(&broker, "once/pause", json!({}));
    assert_is(&verdict(&broker, "total = 1", "once"), "pending", "the subscription is paused");
    post(&broker, "once/resume", json!({}));
    acknowledge(&broker, "once");
    assert_is(&verdict(&broker, "total = 1", "once"), "delivered", "acknowledged");
}

#[test]
fn an_event_behind_the_cursor_is_not_called_delivered_unless_it_was() {
    let mut broker = shop();
    publish(&broker, json!({"id": 1, "total": 500}));
    put(&broker, "q", json!({"filter": "total > 100", "max_attempts": 1}));
    publish(&broker, json!([{"id": 2, "total": 50}, {"id": 3, "total": 500}, {"id": 4, "total": 500}]));
    acknowledge(&broker, "q");
    fail(&broker, "q");
    post(&broker, "q/discard", json!({"all": true}));
    put(&broker, "q", json!({"filter": "total < 100"}));
    broker.restart();
    assert_is(&verdict(&broker, "id = 1", "q"), "before_start", "it was made at");
    assert_is(&verdict(&broker, "id = 2", "q"), "filtered_out", "`total > 100` is false, with total = 50 (the filter");
    assert_is(&verdict(&broker, "id = 3", "q"), "delivered", "");
    assert_is(&verdict(&broker, "id = 4", "q"), "dead", "discarded");

    publish(&broker, json!({"id": 5, "total": 5}));
    post(&broker, "q/seek", json!({"to": "now"}));
    assert_is(&verdict(&broker, "id = 5", "q"), "before_start", "a seek at");
    post(&broker, "q/seek", json!({"to": "start"}));
    assert_is(&verdict(&broker, "id = 2", "q"), "pending", "");

    // The first of a key is not in the latest state.
    publish(&broker, json!({"id": 1, "total": 7}));
    put(&broker, "state", json!({"from": "latest", "filter": "id = 1"}));
    acknowledge(&broker, "state");
    assert_is(&verdict(&broker, "id = 1 AND total = 500", "state"), "unknown", "the latest state");
}

#[test]
fn what_a_subscription_no_longer_remembers_is_unknown() {
    let broker = shop();
    put(&broker, "q", json!({"ordered": "none", "max_attempts": 1}));
    publish(&broker, (1..=2100).map(|id| json!({"id": id})).collect());
    let mut settled = 0;
    while settled < 2100 {
        let pulled = post(&broker, "q/pull", json!({"max": 2100, "wait": "60s"}));
        let messages = pulled["messages"].as_array().unwrap();
        for (action, parity) in [("q/ack", 0), ("q/nack", 1)] {
            let chosen = messages.iter().filter(|one| one["event"]["data"]["id"].as_u64().unwrap() % 2 == parity);
            post(&broker, action, json!({"acks": Vec::from_iter(chosen.map(|one| &one["ack"]))}));
        }
        settled += messages.len();
    }
    post(&broker, "q/discard", json!({"all": true}));
    assert_is(&verdict(&broker, "id = 3", "q"), "unknown", "delivered, skipped or discarded");
    assert_is(&verdict(&broker, "id = 2098", "q"), "delivered", "");
    assert_is(&verdict(&broker, "id = 2099", "q"), "dead", "discarded");

    (0..10).for_each(|least| put(&broker, "q", json!({"filter": format!("id > {least}")})));
    assert_is(&verdict(&broker, "id = 2098", "q"), "unknown", "no longer kept");
}

#[test]
fn a_sink_is_told_apart_from_workers_and_its_secrets_stay_out() {
    let (broker, endpoint) = (shop(), Endpoint::start());
    endpoint.answers(|request| answer(if request.event["data"]["id"] == 1 { 200 } else { 422 }));
    put(&broker, "hook", json!({"sink": endpoint.sink(json!({"secret": "hunter2"})), "backoff": "1h"}));
    publish(&broker, json!([{"id": 1}, {"id": 2}]));
    eventually_blocking("it is delivered", || verdict(&broker, "id = 1", "hook")["detail"] == "its sink accepted it");
    eventually_blocking("it has failed", || {
        verdict(&broker, "id = 2", "hook")["last_error"].to_string().contains("422")
    });
    assert!(!trace(&broker, "id > 0").to_string().contains("hunter2"));
}

#[test]
fn subscriptions_to_the_events_own_type_and_its_supertypes_are_asked() {
    let broker = shop();
    for name in ["Rush", "Gift"] {
        broker.tidings(&["advertise", name, "note text", "--extends", "Order"]).run().success();
    }
    for (name, to) in [("all", "Order"), ("gifts", "Gift"), ("rush", "Rush")] {
        put(&broker, name, json!({"type": to}));
    }
    broker.tidings(&["publish", "Rush"]).stdin(r#"{"id": 1}"#).run().success();
    for type_name in ["Order", "Rush"] {
        let trace = broker.tidings(&["trace", type_name, "--json"]).run().success().json();
        assert_eq!(summary(&trace["events"][0]), json!([["all", "pending"], ["rush", "pending"]]));
    }
    assert_is(&verdict(&broker, "id = 1", "gifts"), "filtered_out", "it is to type Gift");
}

#[test]
fn the_grant_of_the_token_that_made_a_subscription_filters_too() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&secret, "0123456789abcdef".repeat(4)).unwrap();
    let flag = ["--secret-file", secret.path().to_str().unwrap()];
    let broker = Broker::start_with(&flag);
    let token = |args: &[&str]| tidings_tests::tidings(&["token"]).args(&flag).args(args).run().success().stdout;
    let (admin, europe) =
        (token(&["--admin"]), token(&["--role", "area", "--claim", "sub=ann", "--claim", "region=EU"]));
    let by = |token: &str, args: &[&str]| broker.tidings(args).env("TIDINGS_TOKEN", token.trim());
    by(&admin, &["advertise", "Order", "id int, region text"]).run().success();
    let role = r#"roles.area.subscribe = [{ type = "Order", where = "region = claim('region')" }]"#;
    by(&admin, &["apply", "-"]).stdin(role).run().success();
    by(&europe, &["subscriptions", "create", "q", "Order"]).run().success();
    by(&admin, &["publish", "Order"]).stdin("id,region\n1,US\n2,EU\n").args(&["--format", "csv"]).run().success();
    by(&europe, &["subscribe", "Order", "--durable", "q", "--count", "1"]).run().success();

    let events = &by(&admin, &["trace", "Order", "--json"]).run().success().json()["events"];
    assert_is(&events[0]["subscriptions"][0], "filtered_out", r#"is false, with region = "US" (the grant"#);
    assert_is(&events[1]["subscriptions"][0], "delivered", "");
    assert_eq!(by(&europe, &["trace", "Order"]).run().exits_with(1).stdout, "");
}
