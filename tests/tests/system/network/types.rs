//! Advertising, withdrawing and listing types, at whichever broker.

use serde_json::{Value, json};
use tidings_tests::{Adapter, Broker, Database, Network, Signal, eventually_blocking, http};

pub(super) fn shown(broker: &Broker, path: &str) -> Value {
    http::get(broker.at(path)).send().expect_status(200).json()
}

pub(super) fn publish(broker: &Broker, type_name: &str, events: Value) -> http::Request {
    http::post(broker.at(&format!("/v1/types/{type_name}/events"))).json(&events)
}

#[track_caller]
pub(super) fn refused(request: http::Request, status: u16, text: &str) -> Value {
    let problem = request.send().expect_status(status).json();
    assert!(problem["detail"].as_str().unwrap().contains(text), "{problem} does not say {text:?}");
    problem
}

fn define(broker: &Broker, type_name: &str, kind: &str) -> http::Request {
    http::put(broker.at(&format!("/v1/types/{type_name}"))).json(&json!({"attributes": [{"name": "n", "type": kind}]}))
}

fn type_names(broker: &Broker) -> Value {
    let types = broker.tidings(&["types", "--json"]).run().success().json();
    types.as_array().unwrap().iter().map(|info| info["name"].clone()).collect()
}

#[test]
fn a_type_is_defined_for_the_whole_network() {
    let network = Network::start(3, &[]);
    let (a, b, c) = (&network[0], &network[1], &network[2]);
    define(a, "Reading", "int").send().expect_status(201);
    refused(define(b, "Reading", "text"), 409, "from int to text");
    refused(publish(c, "Readng", json!({"n": 1})), 404, "did you mean Reading?");
    refused(publish(c, "Reading", json!({"n": 1_i64 << 40})), 400, "row 1");

    define(b, "Reading", "bigint").send().expect_status(200);
    publish(c, "Reading", json!({"n": 1_i64 << 40})).send().expect_status(200);
    assert_eq!(shown(a, "/v1/types/Reading")["attributes"][0]["type"], "bigint");
    assert_eq!(shown(a, "/v1/types"), shown(c, "/v1/types"));
}

#[test]
fn of_two_simultaneous_definitions_that_conflict_one_loses() {
    let network = Network::start(3, &[]);
    let (a, b) = (&network[0], &network[1]);
    for name in (0..20).map(|round| format!("T{round}")) {
        let won = std::thread::scope(|scope| {
            let rivals = [define(a, &name, "int"), define(b, &name, "date")];
            let rivals = rivals.map(|request| scope.spawn(|| request.send().json()));
            rivals.map(|rival| rival.join().unwrap()["status"] != 409)
        });
        assert_ne!(won[0], won[1], "{name}");
        let kind = &shown(a, &format!("/v1/types/{name}"))["attributes"][0]["type"];
        assert_eq!(kind, if won[0] { "int" } else { "date" });
    }
}

#[test]
fn a_type_outlives_its_broker_and_stays_withdrawn_when_that_comes_back() {
    let mut network = Network::start(4, &[]);
    define(&network[0], "T", "int").send().expect_status(201);
    define(&network[0], "U", "int").send().expect_status(201);
    network[0].kill();
    assert_eq!(type_names(&network[2]), json!(["T", "U"]));
    publish(&network[1], "T", json!({"n": 1})).send().expect_status(200);
    network[2].tidings(&["advertise", "T", "--remove"]).run().success();
    refused(publish(&network[1], "T", json!({"n": 2})), 404, "unknown type");

    network[0].restart();
    network.wait_until_whole();
    refused(publish(&network[0], "T", json!({"n": 3})), 404, "unknown type");
    assert_eq!(type_names(&network[0]), json!(["U"]));
}

#[test]
fn listings_pass_over_a_frozen_broker_and_still_name_what_it_has() {
    let mut network = Network::start(3, &[]);
    define(&network[0], "T", "int").send().expect_status(201);
    publish(&network[0], "T", json!({"n": 1})).query("source", "roof").send().expect_status(200);
    let roof = shown(&network[1], "/v1/sources/roof");
    assert_eq!(json!([roof["home"], roof["available"], roof["last"], roof["types"]]), json!(["b0", true, 1, ["T"]]));

    network[0].process().signal(Signal::SIGSTOP);
    let listing = network[1].tidings(&["sources"]).spawn();
    assert_eq!(type_names(&network[1]), json!(["T"]));
    let table = { listing }.finish().success().stdout;
    assert!(table.contains("roof") && table.contains("b0 (unavailable)"), "{table}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_databases_conflicting_definition_is_reported_and_only_it_withdraws_it() {
    let database = Database::installed().await;
    let mut network = Network::start(2, &[]);
    define(&network[1], "t", "date").send().expect_status(201);
    database.execute("CREATE TABLE t (n int PRIMARY KEY); SELECT tidings.watch('t')").await;
    let _adapter = Adapter::start(&database, &network[0]);
    network[0].process().wait_for_stderr("conflicting version");
    eventually_blocking("the conflict is listed", || shown(&network[1], "/v1/types/t")["conflicts"] != json!([]));
    network[1].tidings(&["types"]).run().success().says("from date to int");

    refused(http::delete(network[1].at("/v1/types/t")), 409, "tidings.notification_types");
    refused(publish(&network[1], "t", json!({})).query("source", database.name()), 409, "is a database at broker b0");
    database.execute("SELECT tidings.unwatch('t')").await;
    eventually_blocking("the offer is withdrawn", || shown(&network[1], "/v1/types/t")["conflicts"] == json!([]));
    assert_eq!(shown(&network[0], "/v1/types/t")["attributes"], json!([{"name": "n", "type": "date"}]));
}
