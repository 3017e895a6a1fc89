//! What defines types, sources, routing keys and connections.

#[path = "../../../bridge/src/out/routing_key.rs"]
mod routing_key;

use tidings_metadata::{Query, Update, read_stored, read_turtle, write_stored};
use tidings_model::{
    Attribute, EventType,
    xml::{Advertisement, read_advertisements, write_advertisements},
};

use crate::{
    database,
    input::from_windows,
    sample::{ROWS, TYPE, event},
};

/// A definition survives each form in which it is written, and reads the same as Windows saves it.
pub fn definitions(input: &[u8]) {
    let Some((kind, Ok(text))) = input.split_first().map(|(kind, rest)| (kind, str::from_utf8(rest))) else { return };
    match kind {
        b'a' => EventType::parse("T", text, &[]).iter().for_each(listed),
        b'j' => serde_json::from_str(text).iter().for_each(written),
        b'x' => {
            for advertisement in read_advertisements(text.as_bytes()).unwrap_or_default() {
                if let Advertisement::Advertise(event_type) = advertisement {
                    written(&event_type);
                }
            }
        }
        b't' => turtle(text),
        b'q' => assert!(Query::parse(text).is_err() || Update::parse(text).is_err()),
        b'k' => routing_key::Template::parse(Some(text)).iter().for_each(|template| filled(template, text)),
        b'c' => database::connection_string(text),
        b'p' => database::password_file(text),
        b's' => database::service_file(text),
        _ => {}
    }
}

fn listed(event_type: &EventType) {
    let list = event_type.attributes().iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    assert_eq!(Attribute::parse_list(&list).expect(&list), event_type.attributes());
    written(event_type);
}

fn written(event_type: &EventType) {
    let json = serde_json::to_string(event_type).unwrap();
    assert_eq!(&serde_json::from_str::<EventType>(&json).expect(&json), event_type);
    // XML names only a type's own supertype, and the broker adds the rest.
    if event_type.extends().is_none() {
        let (list, mut xml) = ([Advertisement::Advertise(event_type.clone())], Vec::new());
        write_advertisements(&list, &mut xml);
        assert_eq!(read_advertisements(&xml).expect(&json), list);
    }
}

/// Values have points in them, and add no word to the key.
fn filled(template: &routing_key::Template, text: &str) {
    assert!(template.attributes().all(|name| text.contains(name)));
    assert!(template.fill(&event(&TYPE, &ROWS[0])).matches('.').count() <= text.matches('.').count());
}

fn turtle(text: &str) {
    let read = |text: &str| read_turtle("shop", text.as_bytes()).ok();
    let triples = read(text);
    if let Some(saved) = from_windows(text) {
        assert_eq!(read(&saved), triples);
    }
    if let Some(triples) = triples {
        assert_eq!(read_stored(&write_stored(&triples)).unwrap(), triples);
    }
}
