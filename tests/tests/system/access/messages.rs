//! Every message of the native protocol, with the same tokens as every route.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use tidings_model::{
    EventId, EventType, Timestamp, durable,
    record::Record,
    wire::{MetadataCommand, Request},
};

use super::{
    routes::{
        Takes::{self, Admin, Role, Token},
        Trial,
    },
    *,
};

/// A message, its payload, and the name of its answer if it has one. Rows take effect in turn.
type Row = (Value, Vec<u8>, Takes, &'static str);

fn rows() -> Vec<Row> {
    let new = EventType::parse("New", "n int", &[]).unwrap();
    let record = |data: &str| {
        let mut bytes = Vec::new();
        let unplaced = Record::unplaced(new.version(), Timestamp::now(), EventId(1), data.as_bytes());
        Record { sequence: 1, ..unplaced }.encode(&mut bytes);
        bytes
    };
    let (reader, author, adapter) = (Role("customer"), Role("author"), Role("adapter"));
    let plain = |message: Value, takes, answer| (message, Vec::new(), takes, answer);
    let work = |command: Value| plain(json!({"durable": {"name": "mine", "command": command}}), reader, "durable");
    let metadata = |command: Value, text: &str| (json!({"metadata": command}), text.into(), Admin, "done");
    let (web, order) = (json!({"type_name": "Order", "source": "web"}), json!({"type": "Order"}));
    let start = json!({"position": {"incarnation": "7", "sequence": 0}, "mark": "0"});
    let begin = json!({"after": start, "sealed": Timestamp::now(), "numbered": 0, "epoch": 1});
    let (view, document) = (json!({"query": "SELECT * FROM Order [LATEST]"}), json!({"xml": "<a/>", "pattern": "/a"}));
    let publish = json!({"type_name": "Order", "source": "web", "key": {"named": "k"}});
    vec![
        plain(json!("ping"), Token, ""),
        plain(json!({"credit": 1}), Token, ""),
        plain(json!("unsubscribe"), Token, ""),
        plain(json!("ping_quickly"), Token, "done"),
        plain(json!("types"), Token, "types"),
        plain(json!({"type": "Order"}), reader, "types"),
        plain(json!("sources"), Admin, "sources"),
        plain(json!("network"), Admin, "network"),
        plain(json!({"explain": {"type_name": "Order"}}), Role("auditor"), "explanation"),
        plain(json!({"advertise": {"offer": {"event_type": new}, "replace": false}}), author, "done"),
        plain(json!({"unadvertise": {"type_name": "New"}}), author, "done"),
        plain(json!({"definition": web}), author, "definition"),
        plain(json!({"demand": web}), author, "wanted"),
        (json!({"publish": publish}), record(r#"{"id":4}"#), author, "published"),
        plain(json!({"subscribe": {"type_name": "Order"}}), reader, "subscribed"),
        plain(json!({"query": {"definition": view, "follow": false}}), reader, "querying"),
        work(json!({"put": order})),
        work(json!({"join": order})),
        work(json!("get")),
        work(json!({"seek": "start"})),
        work(json!({"pull": {"max": 10, "wait": 0}})),
        work(json!({"ack": []})),
        work(json!({"extend": {"acks": []}})),
        work(json!({"nack": {"acks": []}})),
        work(json!({"release": []})),
        work(json!({"pause": true})),
        work(json!({"dead_letters": {"limit": 10}})),
        work(json!({"redrive": "all"})),
        work(json!({"discard": "all"})),
        plain(json!("durables"), Token, "durables"),
        work(json!("delete")),
        plain(json!({"view": {"name": "Costs", "command": {"put": view}}}), Admin, "view"),
        plain(json!("views"), Admin, "views"),
        plain(json!({"document": {"name": "Case", "command": {"put": document}}}), Admin, "document"),
        plain(json!("documents"), Admin, "documents"),
        metadata(json!({"put": "web"}), r#"<> <urn:note> "canary" ."#),
        metadata(json!({"get": "web"}), ""),
        metadata(json!({"query": {"accept": ["text/csv"]}}), "SELECT * { ?s ?p ?o }"),
        metadata(json!("update"), "DELETE WHERE { ?s <urn:nothing> ?o }"),
        metadata(json!({"delete": "web"}), ""),
        plain(json!({"claim": "db"}), adapter, "claimed"),
        plain(json!({"begin": begin}), adapter, "done"),
        plain(json!({"offers": {"current": [{"event_type": new}], "retired": []}}), adapter, "done"),
        (json!({"append": {"previous": "0", "mark": "1"}}), record(r#"{"n":1}"#), adapter, "appended"),
    ]
}

fn name(message: &Value) -> &str {
    message.as_str().or_else(|| message.as_object()?.keys().next().map(String::as_str)).unwrap_or_default()
}

/// The names of an enum's variants, which its refusal of any other lists.
fn variants<T: DeserializeOwned>() -> BTreeSet<String> {
    let refusal = serde_json::from_value::<T>(json!("?")).err().unwrap().to_string();
    refusal.split('`').skip(3).step_by(2).map(String::from).collect()
}

#[test]
fn every_message_has_a_row() {
    let rows = rows();
    let names = |pointer: &str| -> BTreeSet<String> {
        rows.iter().filter_map(|row| row.0.pointer(pointer)).map(|part| name(part).to_owned()).collect()
    };
    assert_eq!(names(""), variants::<Request>());
    assert_eq!(names("/durable/command"), variants::<durable::Command>());
    assert_eq!(names("/metadata"), variants::<MetadataCommand>());
}

#[test]
fn only_a_sufficient_token_passes_each_message_and_nothing_leaks() {
    let trial = Trial::new();
    let connect = |token: &str| Native::connect(&trial.shop.broker, token);
    // These never get as far as a message.
    for token in &trial.invalid {
        assert!(clean(connect(token).err().unwrap()).starts_with("HTTP/1.1 401"));
    }
    // A claim belongs to its connection.
    let mut adapter = connect(&trial.sufficient(Role("adapter"))).unwrap();
    for (message, payload, takes, answer) in rows() {
        for token in trial.too_narrow(takes) {
            let mut narrow = connect(token).unwrap();
            narrow.send(&message, &payload);
            let (refusal, text) = narrow.next();
            assert_eq!(refusal["refused"]["code"], "forbidden", "{message}: {text}");
            clean(text);
        }
        let mut own = connect(&trial.sufficient(takes)).unwrap();
        let connection = if takes == Role("adapter") { &mut adapter } else { &mut own };
        connection.send(&message, &payload);
        if answer.is_empty() {
            connection.send(&json!("ping_quickly"), b"");
        }
        let (answered, text) = connection.next();
        assert_eq!(name(&answered), if answer.is_empty() { "done" } else { answer }, "{message}: {answered}");
        // A publisher is told the whole definition.
        if takes != Admin && answer != "definition" {
            clean(text);
        }
    }
}

#[test]
fn no_frame_of_a_native_stream_has_anything_hidden() {
    let shop = Shop::open();
    for mode in ["events", "state"] {
        let mut native = Native::connect(&shop.broker, &shop.token("customer")).unwrap();
        native.send(&json!({"subscribe": {"type_name": "Order", "from": "start", "until": "now", "mode": mode}}), b"");
        let frames = std::iter::repeat_with(|| native.next()).take_while(|(message, _)| message != "done");
        let text = clean(frames.map(|(_, text)| text).collect());
        assert!(text.contains(r#"{"id":3,"customer":"ann","total":30}"#) && text.contains("definition"), "{text}");
    }
}
