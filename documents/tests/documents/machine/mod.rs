//! Documents as machines: their streams, instances and inputs.

mod seeded;
mod world;

use serde_json::{Value, json};
use tidings_documents::Document;
use tidings_model::{Effect, EventType, OnGap, Span, document::Definition};
use tidings_views::Machine;

use self::world::{SOURCES, World, types};

const ORDER: &str = include_str!("../../../../examples/orders.xml");
const PAID_AND_SHIPPED: &str = "/order[Payment/status='ok'][Shipment]";

fn for_each(xml: &str, pattern: &str) -> Definition {
    let mut definition = Definition::new(xml, pattern);
    definition.for_each = Some("Order".into());
    definition
}

fn selecting(xml: &str, select: &str) -> Definition {
    let mut definition = Definition::new(xml, "");
    (definition.pattern, definition.select) = (None, Some(select.into()));
    definition
}

fn start(definition: Definition) -> World {
    World::new(definition, types(), 1)
}

fn filters(world: &World) -> Vec<(&str, Option<&str>)> {
    world.document.inputs().iter().map(|input| (&*input.type_name, input.filter.as_deref())).collect()
}

/// An instance's verdict, and its useful streams.
fn standing(world: &mut World, key: &str) -> String {
    world.settle();
    let instance = world.document.part(key).unwrap();
    let useful = instance["streams"].as_array().unwrap().iter().filter(|stream| stream["useful"] == true);
    let words = [&instance["verdict"]].into_iter().chain(useful.map(|stream| &stream["id"]));
    words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn matches(world: &World) -> Vec<&str> {
    world.results.iter().filter_map(|result| result["match"].as_str()).collect()
}

#[test]
fn each_stream_is_read_only_for_the_instances_that_it_can_still_matter_to() {
    let mut world = start(for_each(ORDER, PAID_AND_SHIPPED));
    assert_eq!(filters(&world), [("Order", None)]);
    [1, 2].into_iter().for_each(|id| world.publish(0, "Order", json!({"id": id})));
    assert_eq!(standing(&mut world, "1"), "maybe pay ship");
    let (first, both) = (Some("(orderId = ('1'::int))"), Some("(orderId = ('1'::int)) OR (orderId = ('2'::int))"));
    assert_eq!(filters(&world), [("Order", None), ("Payment", both), ("Shipment", both)]);

    world.publish(1, "Payment", json!({"orderId": 2, "status": "declined"}));
    assert_eq!(standing(&mut world, "2"), "false");
    assert_eq!(filters(&world), [("Order", None), ("Payment", first), ("Shipment", first)]);
    world.publish(1, "Payment", json!({"orderId": 1, "status": "ok"}));
    assert_eq!(standing(&mut world, "1"), "maybe ship");
    assert_eq!(filters(&world), [("Order", None), ("Shipment", first)]);
    world.publish(2, "Shipment", json!({"orderId": 1}));
    assert_eq!(standing(&mut world, "1"), "true");
    assert_eq!(filters(&world), [("Order", None)]);
    let verdict = |key: &str, verdict: &str| json!({"key": key, "verdict": verdict, "match": null});
    assert_eq!(world.results, [verdict("2", "false"), verdict("1", "true")]);
    assert_eq!(world.document.summary()["instances"], json!({"open": 0, "true": 1, "false": 1}));
}

#[test]
fn many_instances_share_the_terms_that_have_no_variable() {
    let xml =
        "<o><t:stream type='Payment' filter=\"n > 0 AND orderId = $ID AND (status = '$id' OR n = 1) -- $x\"/></o>";
    let mut world = start(for_each(xml, "/o[Payment]"));
    (0..300).for_each(|id| world.publish(0, "Order", json!({"id": id})));
    world.settle();
    assert_eq!(filters(&world)[1], ("Payment", Some("(n > 0) AND ((status = '$id' OR n = 1))")));
    (1..300).for_each(|id| world.publish(0, "Payment", json!({"orderId": id, "n": 1})));
    world.settle();
    assert_eq!(filters(&world)[1], ("Payment", Some("(n > 0 AND orderId = ('0'::int) AND (status = '$id' OR n = 1))")));
    assert_eq!(world.results.len(), 299);
}

#[test]
fn a_term_does_not_fail_on_an_event_that_no_instance_wants_however_many_there_are() {
    let xml = "<o><t:stream type='Payment' filter='orderId = $id AND 10 / n > 1 AND status IS NULL'/></o>";
    for orders in [3, 300] {
        let mut world = start(for_each(xml, "/o[Payment]"));
        (0..orders).for_each(|id| world.publish(0, "Order", json!({"id": id})));
        world.settle();
        world.publish(0, "Payment", json!({"orderId": orders, "n": 0}));
        world.publish(0, "Payment", json!({"orderId": 1, "n": 1}));
        world.publish(0, "Payment", json!({"orderId": 2, "n": 10}));
        assert_eq!(["1", "2"].map(|key| standing(&mut world, key)), ["true", "maybe Payment"]);
        assert_eq!(filters(&world)[1].1 == Some("(status IS NULL)"), orders == 300);
    }
}

#[test]
fn a_comment_in_a_filter_ends_with_its_line() {
    for end in ["\n", "\r\n", "\r"] {
        let xml = format!("<a><t:stream type='Click' filter='n > 1 -- not the first{end} AND n &lt; 4'/></a>");
        let mut world = start(selecting(&xml, "//n"));
        (1..=5).for_each(|n| world.publish(0, "Click", json!({"n": n})));
        world.settle();
        assert_eq!(matches(&world), ["2", "3"], "{end:?}");
    }
}

#[test]
fn a_variable_is_one_value_whatever_its_type_and_its_text() {
    let samples = [
        ("text", json!("x') OR ('a' = 'a"), json!("a")),
        ("text", json!("\\'; -- $id \"\n"), json!("\\")),
        ("char(3)", json!("ab "), json!("a  ")),
        ("int", json!(-2147483648_i64), json!(5)),
        ("numeric", json!("NaN"), json!(1.5)),
        ("real", json!(0.1), json!(0.2)),
        ("boolean", json!(true), json!(false)),
        ("timestamptz", json!("2026-01-02T03:04:05.678+00:00"), json!("2026-01-02T03:04:05+00:00")),
        ("interval", json!("1 mon 02:00:00"), json!("02:00:00")),
        ("uuid", json!("00000000-0000-0000-0000-000000000001"), json!("00000000-0000-0000-0000-000000000002")),
        ("bytea", json!("\\x2700"), json!("\\x27")),
        ("jsonb", json!({"it's": [1]}), json!({"it's": [2]})),
        ("text[]", json!(["a,b", "'", "\"", null]), json!(["a", "b"])),
    ];
    for (sql_type, value, other) in samples {
        let parse = |name, key| EventType::parse(name, &format!("id int, \"the value\" {sql_type}"), key).unwrap();
        let mut definition =
            selecting("<o><t:stream type='E' filter='\"the value\" = $\"the value\"'/></o>", "/o/E/id");
        definition.for_each = Some("Order".into());
        let mut world = World::new(definition, vec![parse("Order", &["id"]), parse("E", &[])], 1);
        world.publish(0, "Order", json!({"id": 1, "the value": value}));
        world.publish(0, "Order", json!({"id": 2}));
        for (id, value) in [other, value, Value::Null].into_iter().enumerate() {
            world.publish(0, "E", json!({"id": id, "the value": value}));
        }
        world.settle();
        assert_eq!(matches(&world), ["1"], "{sql_type}");
    }
}

#[test]
fn a_time_limit_waits_for_the_backlog_and_for_the_slowest_clock() {
    let mut world =
        start(for_each("<o><t:stream type='Payment' filter='orderId = $id' within='10s'/></o>", "/o[Payment]"));
    (1..=3).for_each(|id| world.publish(0, "Order", json!({"id": id})));
    world.settle();
    world.publish(0, "Payment", json!({"orderId": 1}));
    world.pass(10_500);
    world.crash();
    (0..5).for_each(|_| world.step().unwrap());
    world.publish(0, "Payment", json!({"orderId": 3}));
    assert_eq!(["1", "2", "3"].map(|key| standing(&mut world, key)), ["true", "maybe Payment", "maybe Payment"]);
    world.publish(1, "Payment", json!({"orderId": 2}));
    world.pass(2500);
    assert_eq!(["2", "3"].map(|key| standing(&mut world, key)), ["true", "false"]);
}

#[test]
fn a_retraction_closes_the_streams_as_of_its_time() {
    let mut world = start(for_each(ORDER, "/order[Shipment]"));
    (1..=2).for_each(|id| world.publish(0, "Order", json!({"id": id})));
    world.publish(0, "Shipment", json!({"orderId": 1}));
    (1..=2).for_each(|id| world.append(0, types()[0].clone(), json!({"id": id}), Effect::Retract));
    world.pass(1);
    world.publish(0, "Shipment", json!({"orderId": 2}));
    world.pass(3000);
    world.settle();
    world.pass(3000);
    assert_eq!(["1", "2"].map(|key| standing(&mut world, key)), ["true", "false"]);
}

#[test]
fn max_until_and_within_each_close_a_stream() {
    let closings =
        [("max='2'", 2), ("until='n = 3'", 3), ("within='3500ms'", 4), ("until='1970-01-01T00:16:44.5Z'", 5)];
    for (setting, count) in closings {
        let mut world = start(selecting(&format!("<a><t:stream type='Click' {setting}/></a>"), "//n"));
        world.settle();
        for n in 1..=6 {
            world.publish(0, "Click", json!({"n": n}));
            world.pass(1000);
        }
        world.settle();
        assert_eq!(matches(&world), ["1", "2", "3", "4", "5"][..count], "{setting}");
        world.pass(3000);
        world.settle();
        assert!(world.document.is_over() && world.document.inputs().is_empty(), "{setting}");
    }
}

#[test]
fn a_stream_that_another_makes_needless_is_never_read() {
    let stream = |id| format!("<t:stream id='{id}' type='Shipment' content='label'/>");
    let mut world = start(Definition::new(format!("<a><b>{}</b>{}</a>", stream("f"), stream("g")), "/a[c][.//c]"));
    assert_eq!((standing(&mut world, "").as_str(), filters(&world).len()), ("maybe g", 1));
    [json!(null), json!("<d/>"), json!("<c/>")]
        .into_iter()
        .for_each(|label| world.publish(0, "Shipment", json!({"label": label})));
    assert_eq!(standing(&mut world, ""), "true");
    assert_eq!(world.results, [json!({"key": null, "verdict": "true", "match": null})]);
}

#[test]
fn a_verdict_that_is_final_from_the_start_is_told_once() {
    let mut world = start(Definition::new("<a><t:stream type='Click'/></a>", "/a[Payment]"));
    assert_eq!(filters(&world), []);
    for _ in 0..2 {
        world.crash();
        assert_eq!(standing(&mut world, ""), "false");
    }
    assert!(world.results.len() == 1 && world.document.is_over());
}

#[test]
fn a_finished_instance_keeps_only_its_verdict_and_that_for_a_time() {
    let mut definition = for_each(ORDER, "/order[Shipment]");
    definition.remember = Some(Span::from_secs(60));
    let mut world = start(definition);
    let bytes = |world: &mut World| {
        world.settle();
        world.document.figures().state_bytes
    };
    (0..100).for_each(|id| world.publish(0, "Order", json!({"id": id})));
    let open = bytes(&mut world);
    (0..100).for_each(|id| world.publish(0, "Shipment", json!({"orderId": id})));
    assert!(bytes(&mut world) < open / 4 && world.dump() < 100 * 50);

    // The backlog has an update from when the key was still remembered.
    world.publish(0, "Order", json!({"id": 7}));
    world.pass(100_000);
    world.crash();
    world.step().unwrap();
    assert_eq!(world.document.part("7").unwrap()["verdict"], "true");
    assert_eq!((bytes(&mut world), world.document.part("7"), world.results.len()), (0, None, 100));
    world.publish(0, "Order", json!({"id": 7}));
    world.settle();
    world.crash();
    assert_eq!(standing(&mut world, "7"), "maybe ship");
}

#[test]
fn an_event_that_cannot_be_used_stops_the_document_or_is_skipped_on_request() {
    let mut definition = selecting("<o><t:stream type='Shipment' content='label' filter='label ~ $note'/></o>", "/o/a");
    definition.for_each = Some("Order".into());
    for (note, label, cause) in [("(", "<a>1</a>", "event 2 of source a: it cannot make"), ("x", "<a>", "line 1")] {
        let mut world = start(definition.clone());
        [(1, "a"), (2, note)]
            .into_iter()
            .for_each(|(id, note)| world.publish(0, "Order", json!({"id": id, "note": note})));
        [label, "<a>2</a>"].into_iter().for_each(|label| world.publish(0, "Shipment", json!({"label": label})));
        let error = world.try_settle().unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains("set on-gap to skip"), "{error}");
        world.definition.on_gap = OnGap::Skip;
        world.crash();
        world.settle();
        assert_eq!((matches(&world).pop(), &world.document.summary()["skipped"]), (Some("2"), &json!(1)));
    }
}

#[test]
fn a_later_version_and_a_subtype_read_as_the_planned_type() {
    let mut definition = selecting("<o><t:stream type='Payment' filter='orderId = $id'/></o>", "/o/Payment/*");
    definition.for_each = Some("Order".into());
    let mut world = start(definition);
    let wider = EventType::parse("Order", "id bigint, note text, more int", &["id"]).unwrap();
    let card = types()[1].subtype("Card", tidings_model::Attribute::parse_list("last4 text").unwrap(), vec![]).unwrap();
    world.append(0, wider, json!({"id": 5_000_000_000_i64}), Effect::Upsert);
    world.append(0, card, json!({"orderId": 5_000_000_000_i64, "status": "ok", "last4": "1234"}), Effect::Upsert);
    world.settle();
    assert_eq!(matches(&world), ["5000000000", "ok"]);
}

#[test]
fn a_state_past_its_limit_stops_the_document() {
    let mut definition = for_each(ORDER, PAID_AND_SHIPPED);
    definition.max_state_bytes = Some(10_000);
    let mut world = start(definition);
    (0..100).for_each(|id| world.publish(0, "Order", json!({"id": id})));
    assert!(world.try_settle().unwrap_err().to_string().contains("raise max_state_bytes"));
}

#[test]
fn a_wrong_stream_is_refused_with_its_cause_and_its_place() {
    let cases = [
        ("id='a'", "needs a type"),
        ("type='Click' fliter='n = 1'", "did you mean filter?"),
        ("type='Click' filter='m = 1'", "has no attribute \"m\""),
        ("type='Click' filter='n = $idd'", "Order has no attribute \"idd\""),
        ("type='Click' filter='n = $ id'", "must follow $"),
        ("type='Click' filter='n = $note'", "text"),
        ("type='Click' filter='n = 1) OR (true'", "filter of stream \"Click\""),
        ("type='Click' until='soon'", "until of stream"),
        ("type='Click' until='30m'", "give it as within"),
        ("type='Click' until='2026-13-01T00:00:00Z'", "is not a time"),
        ("type='Click' max='-1'", "not a number of events"),
        ("type='Click' within='long'", "not a length of time"),
        ("type='Click' content='n'", "XML is held in text"),
        ("type='Click' content='body'", "no attribute \"body\""),
        ("type='Payment'", "two streams are called \"Payment\""),
    ];
    for (settings, cause) in cases {
        let definition = for_each(&format!("<a><t:stream type='Payment'/>\n  <t:stream {settings}/></a>"), "/a");
        let error = Document::new("D", &definition, &types()).err().expect(settings).to_string();
        assert!(error.contains(cause) && error.contains("line 2, column 3"), "{settings}: {error}");
    }
    let refusal = |definition| Document::new("D", &definition, &types()).err().unwrap().to_string();
    assert!(refusal(Definition::new(ORDER, "/order")).contains("only a document with for_each has variables"));
    let mut keyless = Definition::new("<a/>", "/a");
    keyless.for_each = Some("Click".into());
    assert!(refusal(keyless).contains("needs a type with a key"));
}

#[test]
fn state_of_a_newer_format_is_refused() {
    let (mut world, mut piece) = (start(selecting("<a><t:stream type='Click'/></a>", "//n")), Vec::new());
    world.document.dump(&mut |dumped| piece = dumped.into());
    piece[1] = 9;
    assert!(world.document.restore(&piece).unwrap_err().to_string().contains("format 9"));
}
