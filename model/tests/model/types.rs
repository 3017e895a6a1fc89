//! The names of types that Tidings does not know, and passes through.

use tidings_model::EventType;

use crate::{assert_refused, event_type};

#[test]
fn a_name_keeps_its_version_when_it_is_stored_and_read() {
    for (written, name) in [
        (r#"my."Kind"(3)"#, r#"my."Kind"(3)"#),
        (r#""a (b), c""#, r#""a (b), c""#),
        ("my.kind(a(1), b(2))", "my.kind(a(1), b(2))"),
        ("my.kind[] ARRAY array", "my.kind[]"),
        ("Geometry (Point, 4326)", "geometry(point,4326)"),
    ] {
        let read = event_type(&format!("a {written}"));
        assert_eq!(read.attributes()[0].type_name(), name);
        let stored: EventType = serde_json::from_str(&serde_json::to_string(&read).unwrap()).unwrap();
        assert_eq!(stored.version(), read.version());
    }
}

#[test]
fn a_name_does_not_swallow_the_next_attribute() {
    for list in
        ["a my.kind b text", "a my.kind;b", "a my.\"kind, b text", "a my.kind(3, b text", "a pg_lsn b text", "a x.y\0"]
    {
        assert_refused(EventType::parse("T", list, &[]), "is not a valid type");
    }
}
