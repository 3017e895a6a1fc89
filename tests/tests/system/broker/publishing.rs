//! Publishing over HTTP.

use super::*;

#[test]
fn every_format_gives_the_same_events() {
    let broker = broker();
    let cloud_event =
        json!({"specversion": "1.0", "id": "1", "source": "s", "type": "T", "data": {"n": 1, "note": "a,b"}});
    let bodies = [
        ("application/json", r#"{"note": "a,b", "n": 1}"#.to_owned()),
        ("application/json", r#"[{"n": 1, "note": "a,b"}]"#.into()),
        ("application/x-ndjson", "{\"n\": 1, \"note\": \"a,b\"}\r\n\r\n".into()),
        ("application/cloudevents+json; charset=utf-8", cloud_event.to_string()),
        ("text/csv", "\u{feff}N;Note\r\n1;a,b\r\n".into()),
        ("application/x-www-form-urlencoded", r#"{"n": 1, "note": "a,b"}"#.into()),
        ("application/xml", r#"<hermes><notify type="T"><n>1</n><note>a,b</note></notify></hermes>"#.into()),
    ];
    for (content_type, body) in &bodies {
        let receipt = http::post(broker.at(EVENTS)).body(content_type, body.as_str()).send().expect_status(200).json();
        assert_eq!(receipt["count"], 1, "{content_type}");
    }
    let events = replay(&broker, "start");
    assert_eq!(events.iter().filter(|event| event["data"] == json!({"n": 1, "note": "a,b"})).count(), bodies.len());
    problem(http::post(broker.at(EVENTS)).body("image/png", "x"), 415);
}

#[test]
fn one_bad_row_stores_nothing_and_is_named() {
    let broker = broker();
    let mut rows: Vec<_> = (0..50_000).map(|n| json!({"n": n})).collect();
    rows.push(json!({"n": "many"}));
    let refusal = problem(http::post(broker.at(EVENTS)).json(&rows.into()), 400);
    assert_eq!((&refusal["row"], &refusal["attribute"]), (&json!(50_001), &json!("n")));
    assert_eq!(outline(&replay(&broker, "start")), json!(["ready"]));
}

#[test]
fn an_idempotency_key_holds_for_its_source_through_a_kill() {
    let mut broker = broker();
    let keyed = |broker: &Broker, source, n: i64| {
        http::post(broker.at(EVENTS)).query("source", source).header("Idempotency-Key", "k").json(&json!({"n": n}))
    };
    let mut first = keyed(&broker, "a", 1).send().expect_status(200).json();
    broker.restart();
    assert_eq!(first["duplicate"].take(), false);
    first["duplicate"] = true.into();
    assert_eq!(keyed(&broker, "a", 1).send().expect_status(200).json(), first);
    assert_says(&problem(keyed(&broker, "a", 2), 409)["detail"], "different events");
    keyed(&broker, "b", 3).send().expect_status(200);
    let replayed = outline(&replay(&broker, "start"));
    assert!([json!([1, 3, "ready"]), json!([3, 1, "ready"])].contains(&replayed), "{replayed}");
}

#[test]
fn a_source_is_held_to_the_predicate_that_it_advertised() {
    let broker = broker();
    let offer = || define(&broker, &[("n", "int"), ("note", "text")]).query("where", "n < 10");
    problem(offer(), 400);
    offer().query("source", "small").send().expect_status(200);
    let as_small = |events| http::post(broker.at(EVENTS)).query("source", "small").json(&events);
    assert_eq!(problem(as_small(json!([{"n": 1}, {"n": 10}])), 400)["row"], 2);
    as_small(json!({"n": 9})).send().expect_status(200);

    let source = http::get(broker.at("/v1/sources/small")).send().json();
    assert_eq!((&source["kind"], &source["last"], &source["types"]), (&json!("publisher"), &json!(1), &json!(["T"])));
}

#[test]
fn an_event_past_the_size_limit_is_refused_and_one_below_it_arrives() {
    let broker = broker();
    let sized = |bytes| http::post(broker.at(EVENTS)).json(&json!({"n": 1, "note": "x".repeat(bytes)}));
    let mut refused = sized(9 << 20).send();
    assert!(matches!(refused.status, 400 | 413) && refused.text().contains("8 MiB"));
    sized(7 << 20).send().expect_status(200);
    assert_eq!(replay(&broker, "start")[0]["data"]["note"].as_str().unwrap().len(), 7 << 20);
}

#[test]
fn mistakes_in_a_request_are_problems_too() {
    let broker = broker();
    problem(http::get(broker.at("/v2")), 404);
    problem(http::delete(broker.at(EVENTS)), 405);
    problem(http::get(broker.at("/v1/native")), 426);
    problem(http::get(broker.at("/v1/types/%FF")), 400);
    assert_says(&problem(ndjson(&broker).query("fliter", "n > 1"), 400)["detail"], "fliter");
    assert_says(&problem(ndjson(&broker).query("filter", "nte = 'x'"), 400)["detail"], "did you mean note?");
    assert_says(&problem(ndjson(&broker).query("from", "yesterday"), 400)["detail"], "yesterday");
    assert_says(&problem(ndjson(&broker).query("from", "2999-01-01"), 400)["detail"], "future");
    assert_says(&problem(ndjson(&broker).header("Last-Event-ID", "7"), 400)["detail"], "not a cursor");
}
