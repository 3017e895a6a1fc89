//! Published events, in each format, and the values of each type.

use std::io::BufReader;

use serde::de::IgnoredAny;
use tidings_model::{
    EventType, Numbers,
    input::{Format, InputError, read_events},
};

use crate::{
    input::texts,
    sample::{TYPE, canonical, event},
};

/// What is accepted is canonical, does not depend on how its bytes arrive, and survives each format that is written.
pub fn events(input: &[u8]) {
    match input {
        [b'j', file @ ..] => check(&TYPE, Format::Json, file),
        [b'c', file @ ..] => check(&TYPE, Format::Csv, file),
        [b'x', file @ ..] => check(&TYPE, Format::Xml, file),
        [b'v', rest @ ..] => {
            let Some(([type_name, value], _)) = texts(rest) else { return };
            let Ok(event_type) = EventType::parse("T", &format!("v {type_name}"), &["v"]) else { return };
            check(&event_type, Format::Json, format!("{{\"v\":{value}}}").as_bytes());
            check(&event_type, Format::Csv, format!("v\n\"{}\"", value.replace('"', "\"\"")).as_bytes());
        }
        _ => {}
    }
}

fn check(event_type: &EventType, format: Format, file: &[u8]) {
    let (all, is_whole) = read(event_type, format, file, file.len());
    let (in_pieces, is_also_whole) = read(event_type, format, file, 7);
    assert_eq!(is_whole, is_also_whole);
    assert!(!is_whole || all == in_pieces);
    for data in all.into_iter().take(4) {
        serde_json::from_str::<IgnoredAny>(&data).expect(&data);
        assert_eq!(canonical(event_type, data.as_bytes()).map(String::from_utf8), Ok(Ok(data.clone())));
        let event = event(event_type, data.as_bytes());
        event.write_key(&mut Vec::new());
        let mut written = [Format::Json, Format::Json, Format::Xml].map(|format| (format, Vec::new()));
        event.write_json(Numbers::Plain, &mut written[0].1);
        event.write_json(Numbers::String, &mut written[1].1);
        event.write_xml(&mut written[2].1);
        for (format, line) in written {
            assert!(!line.contains(&b'\n') && !line.contains(&b'\r'));
            let (again, is_whole) = read(event_type, format, &line, line.len());
            assert!(is_whole, "{} is refused", line.escape_ascii());
            // A `json` value keeps its own spelling, except for what a line of JSON or XML cannot have.
            if !data.contains(['\n', '\r', '\u{fffe}', '\u{ffff}']) {
                assert_eq!(again, [&*data], "{}", line.escape_ascii());
            }
        }
    }
}

/// The data of the events up to the first error, and whether there is none.
fn read(event_type: &EventType, format: Format, file: &[u8], at_once: usize) -> (Vec<String>, bool) {
    let mut all = Vec::new();
    let outcome = read_events(event_type, format, BufReader::with_capacity(at_once.max(1), file), |event| {
        all.push(String::from_utf8(event.data.to_vec()).unwrap());
        Ok::<_, InputError>(())
    });
    (all, outcome.is_ok())
}
