//! Events in JSON. The text is cut into objects as it streams by, and `serde_json` checks each before it is used.

use std::io::BufRead;

use serde::de::IgnoredAny;

use super::{Decoded, Events, InputError, Published, write_data, write_value};
use crate::{Effect, EventType, json, value::Field};

/// The notices that a subscriber's output has between its events.
const NOTICES: [&str; 7] = ["ready", "cursor", "fork", "gap", "unavailable", "restart", "error"];

/// Appends the canonical form of `json`, which is one object of attributes and is never taken for a CloudEvent.
/// An error names `row`, and leaves `out` as it was.
pub fn canonicalize(event_type: &EventType, row: u64, json: &[u8], out: &mut Vec<u8>) -> Result<(), InputError> {
    let start = out.len();
    let written = well_formed(json, None).and_then(|object| write_object(event_type, object, out));
    written.map_err(|error| {
        out.truncate(start);
        error.in_row(row)
    })
}

pub(super) struct JsonEvents<'a> {
    event_type: &'a EventType,
    text: Decoded<'a>,
    object: Vec<u8>,
    in_array: bool,
}

impl Events for JsonEvents<'_> {
    fn next<'d>(&mut self, data: &'d mut Vec<u8>) -> Result<Option<Published<'d>>, InputError> {
        while self.find_object()? {
            let line = self.text.line();
            self.cut_object()?;
            let object = well_formed(&self.object, Some(line))?;
            let member = |name: &str| {
                json::members(object).find(|(key, _)| key.trim_matches('"') == name).map(|(_, value)| value)
            };
            let is_data = has_only_attributes(self.event_type, object);
            let envelope = if !is_data && member("specversion").is_some() {
                write_cloudevent(self.event_type, member, data)
            } else if !is_data && member("notice").is_some_and(|name| NOTICES.contains(&name.trim_matches('"'))) {
                continue;
            } else {
                write_object(self.event_type, object, data).map(|()| (None, Effect::Upsert))
            };
            return envelope
                .map(|(time, effect)| Some(Published { data, time, effect }))
                .map_err(|error| error.on_line(line));
        }
        Ok(None)
    }
}

impl<'a> JsonEvents<'a> {
    pub(crate) fn new(event_type: &'a EventType, text: Decoded<'a>) -> Self {
        Self { event_type, text, object: Vec::new(), in_array: false }
    }

    /// Skips to the next `{`, past the punctuation of an array of events.
    fn find_object(&mut self) -> Result<bool, InputError> {
        loop {
            self.text.start_row();
            let line = self.text.line();
            let length = match (self.text.ready()?, self.in_array) {
                ([b'{', ..], _) => return Ok(true),
                ([], false) => return Ok(false),
                ([], true) => return Err(InputError::new("the JSON ends before the array's closing ]").on_line(line)),
                ([b'[', ..], false) | ([b']', ..], true) => {
                    self.in_array = !self.in_array;
                    1
                }
                // Record separators come from JSON text sequences, and byte order marks from joining files.
                ([b' ' | b'\t' | b'\r' | b'\n' | b',' | 0x1e, ..], _) => 1,
                ([0xef, 0xbb, 0xbf, ..], _) => 3,
                (other, _) => {
                    let found = String::from_utf8_lossy(&other[..other.len().min(256)]);
                    let found = crate::diagnostic::quote(found.lines().next().unwrap_or(""));
                    return Err(InputError::new(format_args!("expected a JSON object, found {found}")).on_line(line));
                }
            };
            self.text.consume(length);
        }
    }

    /// Copies the text up to the brace that closes the object, or as much as shows that it is malformed.
    fn cut_object(&mut self) -> Result<(), InputError> {
        let (mut depth, mut in_string, mut escaped, mut previous) = (0_usize, false, false, b':');
        self.object.clear();
        loop {
            let ready = self.text.ready()?;
            let end = ready.iter().position(|&byte| {
                match byte {
                    _ if escaped => escaped = false,
                    b'"' => in_string = !in_string,
                    b'\\' => escaped = in_string,
                    b'\n' if in_string => return true,
                    _ if in_string || byte <= b' ' => return false,
                    b'{' if !matches!(previous, b':' | b',' | b'[') => return true,
                    b'{' => depth += 1,
                    b'}' => depth -= 1,
                    _ => {}
                }
                previous = byte;
                depth == 0
            });
            let length = end.map_or(ready.len(), |end| end + 1);
            self.object.extend_from_slice(&ready[..length]);
            self.text.consume(length);
            if end.is_some() || length == 0 {
                return Ok(());
            }
        }
    }
}

/// Checks JSON that begins on `line` of a file, if it is in one.
fn well_formed(json: &[u8], line: Option<u64>) -> Result<&str, InputError> {
    let text = str::from_utf8(json).map_err(|_| InputError::new("the JSON is not UTF-8"))?;
    let Err(error) = serde_json::from_str::<IgnoredAny>(text) else { return Ok(text.trim_ascii()) };
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or(&message);
    let faulty = text.split('\n').nth(error.line().saturating_sub(1)).unwrap_or("");
    let column = error.column().saturating_sub(1);
    let shown = InputError::new(match faulty.trim_ascii() {
        "" => format!("the JSON is malformed: {cause}"),
        _ => crate::diagnostic::point_at("the JSON is malformed", faulty, column..column, cause),
    });
    Err(InputError { line: line.map(|line| line + error.line().saturating_sub(1) as u64), ..shown })
}

/// An object that could be data is data, even if the type has an attribute named `specversion` or `notice`.
fn has_only_attributes(event_type: &EventType, object: &str) -> bool {
    json::members(object).enumerate().all(|(place, (key, _))| {
        event_type.attributes().get(place).is_some_and(|attribute| attribute.json_name == key.as_bytes())
            || json::text(key).is_some_and(|name| event_type.place(&name).is_some())
    })
}

fn write_cloudevent<'a>(
    event_type: &EventType,
    member: impl Fn(&str) -> Option<&'a str>,
    out: &mut Vec<u8>,
) -> Result<(Option<crate::Timestamp>, Effect), InputError> {
    let text = |name| member(name).filter(|&value| value != "null").and_then(json::text);
    if text("specversion").as_deref() != Some("1.0") {
        return Err(InputError::new("the CloudEvent's specversion must be \"1.0\""));
    }
    let given = text("type").ok_or_else(|| InputError::new("the CloudEvent has no type"))?;
    if given != event_type.name() {
        return Err(InputError::wrong_type(event_type, &given));
    }
    let effect = super::effect(text("retracts").as_deref())?;
    let data = member("data").or((effect == Effect::Reset).then_some("{}"));
    let data = data.ok_or_else(|| InputError::new("the CloudEvent has no data; give it as a JSON object"))?;
    write_object(event_type, data, out)?;
    let time = text("time").map(|time| time.parse()).transpose();
    Ok((time.map_err(|error| InputError::new(format_args!("the CloudEvent's time: {error}")))?, effect))
}

fn write_object(event_type: &EventType, object: &str, out: &mut Vec<u8>) -> Result<(), InputError> {
    if !object.starts_with('{') {
        return Err(InputError::new("an event's data must be a JSON object"));
    }
    // Members mostly come in the attributes' order. Only those after the first that does not are sorted.
    let mut members = json::members(object).peekable();
    let mut sorted = Vec::new();
    write_data(event_type, out, |place, attribute, out| {
        let value = match members.next_if(|(key, _)| key.as_bytes() == attribute.json_name) {
            Some((_, value)) => Some(value),
            None => {
                sort(event_type, &mut members, place, &mut sorted)?;
                sorted.get(place).copied().flatten()
            }
        };
        write_value(attribute, Field::Json(value.unwrap_or("null")), out)
    })?;
    sort(event_type, members, event_type.attributes().len(), &mut sorted)
}

/// Puts each member's value in its attribute's place. The attributes before `written` have had theirs.
fn sort<'a>(
    event_type: &EventType,
    members: impl Iterator<Item = (&'a str, &'a str)>,
    written: usize,
    sorted: &mut Vec<Option<&'a str>>,
) -> Result<(), InputError> {
    for (key, value) in members {
        let name = json::text(key).unwrap_or(key.into());
        let place = event_type.place(&name).ok_or_else(|| InputError::unknown_attribute(event_type, &name))?;
        sorted.resize(event_type.attributes().len(), None);
        if place < written || sorted[place].replace(value).is_some() {
            return Err(InputError::repeated_attribute(&name));
        }
    }
    Ok(())
}
