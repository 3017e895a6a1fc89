//! Subtypes, advertised at other brokers than their supertypes.

use serde_json::{Value, json};
use tidings_client::{Client, EventType};
use tidings_tests::{Broker, Network, http};

use super::types::{publish, refused, shown};

#[tokio::test(flavor = "multi_thread")]
async fn a_subtype_inherits_from_a_supertype_at_any_broker() {
    let network = Network::start(3, &[]);
    let (a, b, c) = (&network[0], &network[1], &network[2]);
    a.tidings(&["advertise", "Order", "id bigint, note text", "--key", "id"]).run().success();
    for broker in [b, c] {
        broker.tidings(&["advertise", "Rush", "due date, id int", "--extends", "Order"]).run().success();
    }
    let client = Client::connect(&c.url()).await.unwrap();
    client.advertise(EventType::parse("Air", "flight text", &[]).unwrap()).extends("Rush").send().await.unwrap();
    http::put(a.at("/v1/types/Gift")).json(&json!({"extends": "Order", "key": ["note"]})).send().expect_status(201);

    let air = shown(a, "/v1/types/Air");
    let attributes = [("id", "int"), ("note", "text"), ("due", "date"), ("flight", "text")];
    assert_eq!(air["attributes"], json!(attributes.map(|(name, kind)| json!({"name": name, "type": kind}))));
    assert_eq!(json!([air["key"], air["extends"], air["ancestors"]]), json!([["id"], "Rush", ["Order"]]));
    assert_eq!(http::put(b.at("/v1/types/Air")).json(&air).send().expect_status(200).json(), air);
    assert_eq!(shown(b, "/v1/types/Gift")["key"], json!(["note"]));
    assert_eq!(shown(a, "/v1/types/Rush")["versions"].as_array().unwrap().len(), 1);
    assert_eq!(shown(c, "/v1/types/Order")["subtypes"], json!(["Gift", "Rush"]));

    let copy = Broker::start();
    let xml = b.tidings(&["types", "--xml"]).run().success().stdout;
    copy.tidings(&["advertise", "--xml", "-"]).stdin(xml).run().success();
    assert_eq!(shown(&copy, "/v1/types"), shown(b, "/v1/types"));
}

#[test]
fn a_subtype_that_does_not_fit_is_refused() {
    let network = Network::start(2, &[]);
    let (a, b) = (&network[0], &network[1]);
    a.tidings(&["advertise", "Order", "id int"]).run().success();
    a.tidings(&["advertise", "Rush", "--extends", "Order"]).run().success();
    let advertise = |args: &[&str]| b.tidings(&["advertise"]).args(args).run();
    advertise(&["Gift", "--extends", "Ordr"]).says("did you mean Order?");
    advertise(&["Gift", "id text", "--extends", "Order"]).exits_with(2).says("only narrow");
    advertise(&["Order", "--extends", "Rush", "--replace"]).exits_with(2).says("its own supertype");
    advertise(&["Rush", "id int"]).says("no longer extends Order");
    refused(http::put(b.at("/v1/types/Gift")).json(&json!({"extends": "Ordr"})), 400, "did you mean Order?");
}

#[test]
fn a_subscriber_that_waits_for_a_supertype_gets_its_subtypes_in_their_sources_order() {
    let network = Network::start(3, &[]);
    let (a, b, c) = (&network[0], &network[1], &network[2]);
    let mut orders = c.subscribe(&["Order", "--wait", "--filter", "id <> 3"]);
    let send = |type_name, id: i64| {
        publish(a, type_name, json!({"id": id})).query("source", "till").send().expect_status(200);
    };
    b.tidings(&["advertise", "Order", "id int"]).run().success();
    send("Order", 1);
    b.tidings(&["advertise", "Rush", "due date", "--extends", "Order"]).run().success();
    send("Rush", 2);
    send("Rush", 3);
    send("Order", 4);
    a.tidings(&["advertise", "Air", "--extends", "Rush"]).run().success();
    send("Air", 5);

    let outline = |event: Value| json!([event["type"], event["data"]["id"]]);
    let live: Value = (0..4).map(|_| outline(orders.next_json())).collect();
    assert_eq!(live, json!([["Order", 1], ["Rush", 2], ["Order", 4], ["Air", 5]]));
    let replayed = b.tidings(&["subscribe", "Rush", "--from", "start", "--until", "now"]).run().success().json_lines();
    assert_eq!(replayed.into_iter().map(outline).collect::<Value>(), json!([["Rush", 2], ["Rush", 3], ["Air", 5]]));
}
