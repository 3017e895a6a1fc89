//! Advertising types over HTTP, and what their versions mean to subscribers.

use super::*;

#[test]
fn a_type_may_grow_but_breaking_it_takes_replace() {
    let broker = broker();
    define(&broker, &[("n", "int"), ("note", "text")]).send().expect_status(200);
    define(&broker, &[("n", "bigint"), ("note", "text"), ("more", "uuid")]).send().expect_status(200);
    assert_says(&problem(define(&broker, &[("n", "text")]), 409)["detail"], "from bigint to text");
    define(&broker, &[("n", "text")]).query("replace", "true").send().expect_status(200);

    let shown = http::get(broker.at("/v1/types/T")).send().json();
    assert_eq!(shown["attributes"], json!([{"name": "n", "type": "text"}]));
    assert_eq!(shown["versions"].as_array().unwrap().len(), 3);
    http::put(broker.at("/v1/types/T")).json(&shown).send().expect_status(200);
    assert_eq!(http::get(broker.at("/v1/types")).send().json(), json!({"types": [shown]}));
}

#[test]
fn a_wrong_definition_is_refused_with_a_suggestion() {
    let broker = Broker::start();
    assert_says(&problem(define(&broker, &[("n", "integr")]), 400)["detail"], "did you mean");
    let misspelt = http::put(broker.at("/v1/types/T")).json(&json!({"attributes": [], "keys": ["n"]}));
    assert_says(&problem(misspelt, 400)["detail"], "keys");
    problem(http::get(broker.at("/v1/types/T")), 404);
}

#[test]
fn a_withdrawn_type_is_unknown_but_its_events_can_still_be_read() {
    let broker = broker();
    let cursor = cursor_now(&broker);
    publish(&broker, [1]);
    http::delete(broker.at("/v1/types/T")).send().expect_status(204);
    problem(http::delete(broker.at("/v1/types/T")), 404);
    problem(ndjson(&broker), 404);
    problem(http::post(broker.at(EVENTS)).json(&json!({"n": 2})), 404);
    assert_eq!(outline(&replay(&broker, &cursor)), json!([1, "ready"]));
}

#[test]
fn the_papers_xml_advertises_notifies_and_unadvertises() {
    let broker = Broker::start();
    let post =
        |path, xml: &str| http::post(broker.at(path)).body("application/xml", format!("<hermes>{xml}</hermes>")).send();
    post("/v1/types", r#"<advertise type="T"><att name="note" type="varchar"/></advertise>"#).expect_status(204);
    let shown = http::get(broker.at("/v1/types/T")).header("accept", "application/xml").send().text();
    assert!(shown.contains(r#"<att name="note" type="varchar"/>"#), "{shown}");

    let mut stream = http::get(broker.at(EVENTS)).query("format", "xml").send().expect_status(200);
    post(EVENTS, r#"<notify type="T"><note>a &amp; b</note></notify>"#).expect_status(200);
    assert!(stream.next_data_event().data.contains("<note>a &amp; b</note>"));

    post("/v1/types", r#"<unadvertise type="T"/>"#).expect_status(204);
    problem(http::get(broker.at("/v1/types/T")), 404);
}

#[test]
fn a_filter_follows_versions_until_one_no_longer_fits() {
    let broker = broker();
    let mut stream = ndjson(&broker).query("filter", "n > 1 OR n IS NULL").query("cursors", "true").send();
    let change = |attributes: &[_], event: Value| {
        define(&broker, attributes).query("replace", "true").send().expect_status(200);
        http::post(broker.at(EVENTS)).json(&event).send().expect_status(200);
    };
    change(&[("n", "bigint")], json!([{"n": 1}, {"n": 1_i64 << 40}]));
    change(&[("note", "text")], json!({"note": "n is gone"}));
    change(&[("n", "uuid")], json!({"n": null}));

    let seen: Vec<Value> = stream.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let seen: Vec<_> =
        seen.into_iter().filter(|line| line["notice"] != "cursor" && line["notice"] != "ready").collect();
    assert_eq!(outline(&seen), json!([1_i64 << 40, null, "error"]));
    assert_eq!(seen[2]["fatal"], true);
    let rest = replay(&broker, seen[2]["cursor"].as_str().unwrap());
    assert_eq!(rest[0]["sequence"], "00000000000000000004");
}

#[test]
fn an_unknown_type_is_refused_unless_the_subscriber_waits() {
    let broker = Broker::start();
    problem(ndjson(&broker), 404);
    let waiting = |filter| http::get(broker.at(EVENTS)).query("wait", "true").query("filter", filter).send();
    let (mut right, mut wrong) = (waiting("n > 1"), waiting("nn > 1"));
    define(&broker, &[("n", "int")]).send().expect_status(201);
    publish(&broker, [1, 2]);
    assert_eq!(right.next_data_event().json()["data"]["n"], 2);
    assert!(wrong.text().contains("did you mean n?"));
}
