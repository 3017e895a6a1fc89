//! `tidings explain` and its route.

use serde_json::{Value, json};
use tidings_tests::{Broker, Network, http};

use super::types::publish;

pub(super) fn explained(broker: &Broker, type_name: &str) -> Value {
    broker.tidings(&["explain", type_name, "--json"]).run().success().json()
}

/// The ids are b2 4814, b4 486b, b3 76a8, b1 7dc9 and b0 c02c, and that of `Reading` is 4638.
#[test]
fn explain_shows_the_rendezvous_the_sources_and_the_route() {
    let mut network = Network::start(5, &["--fanout", "2"]);
    for (source, predicate) in [("roof", "celsius > -30"), ("freezer", "celsius < 0"), ("cellar", "celsius < 20")] {
        let advertise = ["advertise", "Reading", "celsius int", "--source", source, "--where", predicate];
        network[4].tidings(&advertise).run().success();
    }
    for (home, source) in [(1, "roof"), (2, "freezer")] {
        publish(&network[home], "Reading", json!({"celsius": -5})).query("source", source).send().expect_status(200);
    }

    let explain = |network: &Network| network[0].tidings(&["explain", "Reading", "--filter-file", "-"]);
    let printed = explain(&network).stdin("celsius > 30").run().success().stdout;
    let documented = include_str!("../../../../docs/cli.md").split("'celsius > 30'\nrendezvous").nth(1).unwrap();
    let documented = documented.split("```").next().unwrap();
    assert_eq!(printed, format!("rendezvous{documented}\nADVERTISED, NO LOG YET\ncellar\n"));

    let route = ["b0", "b2", "b3", "b1"];
    let expected = json!({
        "type": "Reading", "broker": "b0", "rendezvous": ["b2", "b4", "b3"],
        "sources": [{"source": "roof", "home": "b1", "earlier_holders": [], "reachable": true, "route": route}],
        "pruned": [{"source": "freezer", "predicates": ["celsius < 0"]}],
        "without_log": ["cellar"],
    });
    assert_eq!(explain(&network).arg("--json").stdin("celsius > 30").run().success().json(), expected);
    let over_http = http::get(network[0].at("/v1/types/Reading/explain")).query("filter", "celsius > 30");
    assert_eq!(over_http.send().expect_status(200).json(), expected);

    network[1].kill();
    network.wait_until_sees(2, 1, "down");
    let [freezer, roof] = [0, 1].map(|place| explained(&network[2], "Reading")["sources"][place].take());
    assert_eq!(json!([freezer["route"], roof["reachable"], roof["route"]]), json!([["b2"], false, []]));
}

#[test]
fn explain_refuses_what_subscribing_does_in_the_same_words() {
    let broker = Broker::start();
    broker.tidings(&["advertise", "Reading", "celsius int"]).run().success();
    assert!(broker.tidings(&["explain", "Reading"]).run().success().stdout.ends_with("no source is asked\n"));
    for (type_name, filter) in [("Readng", "true"), ("Reading", "celsus > 1"), ("Reading", "celsius >")] {
        let run = |command| broker.tidings(&[command, type_name, "--filter", filter]).run().exits_with(2).stderr;
        assert_eq!(run("explain"), run("subscribe"));
        let get = |route| http::get(broker.at(&format!("/v1/types/{type_name}/{route}"))).query("filter", filter);
        assert_eq!(get("explain").send().json(), get("events").send().json());
    }
}
