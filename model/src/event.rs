//! An event with its envelope, and its form as a CloudEvent. What is written is always one line.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{
    Effect, EventId, EventType, Incarnation, Mode, Position, Timestamp, json, position::hex_digits, record::Record,
    types::Scalar,
};

/// One event, borrowed from its record.
#[derive(Clone, Copy, Debug)]
pub struct EventRef<'a> {
    /// Unique across sources, and the same on every redelivery.
    pub id: EventId,
    /// The name of the source that numbered it.
    pub source: &'a str,
    /// Its place in that source.
    pub position: Position,
    /// When it happened.
    pub time: Timestamp,
    /// The database transaction that made it.
    pub txid: Option<u64>,
    /// What it does to its source's latest state.
    pub effect: Effect,
    /// The version of its type that `data` follows.
    pub event_type: &'a EventType,
    /// A JSON object with every attribute in order, as PostgreSQL's `to_json` prints it.
    pub data: &'a [u8],
}

/// How `bigint` and `numeric` attributes are written in JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Numbers {
    /// As numbers, with every digit.
    #[default]
    Plain,
    /// As strings, for readers such as JavaScript that would round them.
    String,
}

impl<'a> EventRef<'a> {
    /// The event that `record` holds.
    pub fn new(source: &'a str, incarnation: Incarnation, event_type: &'a EventType, record: &Record<'a>) -> Self {
        let position = Position { incarnation, sequence: record.sequence };
        Self {
            id: record.id,
            source,
            position,
            time: record.time,
            txid: record.txid,
            effect: record.effect,
            event_type,
            data: record.data,
        }
    }

    /// Appends the event as a CloudEvent, on one line and without a line break.
    pub fn write_json(&self, numbers: Numbers, out: &mut Vec<u8>) {
        self.write_json_in(Mode::Events, numbers, out);
    }

    /// What it does to a list in state mode.
    pub fn change(&self) -> &'static str {
        match self.effect {
            Effect::Upsert => "upsert",
            Effect::Retract => "remove",
            Effect::Reset => "reset",
        }
    }

    /// As [`Self::write_json`]. In state mode it has `change`; a removal's data is its key, and a reset's is empty.
    pub fn write_json_in(&self, mode: Mode, numbers: Numbers, out: &mut Vec<u8>) {
        let mut digits = itoa::Buffer::new();
        out.extend_from_slice(br#"{"specversion":"1.0","id":""#);
        out.extend_from_slice(&self.id.to_ascii());
        out.extend_from_slice(br#"","source":"#);
        json::write_string(self.source, out);
        out.extend_from_slice(br#","type":"#);
        json::write_string(self.event_type.name(), out);
        out.extend_from_slice(br#","time":""#);
        self.time.write(out);
        out.extend_from_slice(br#"","incarnation":""#);
        out.extend_from_slice(&hex_digits(self.position.incarnation.0));
        out.extend_from_slice(br#"","sequence":""#);
        let sequence = digits.format(self.position.sequence);
        out.resize(out.len() + 20 - sequence.len(), b'0');
        out.extend_from_slice(sequence.as_bytes());
        out.push(b'"');
        if !self.event_type.key_places().is_empty() {
            out.extend_from_slice(br#","partitionkey":"#);
            self.write_partition_key(out);
        }
        if let Some(txid) = self.txid {
            out.extend_from_slice(br#","txid":""#);
            out.extend_from_slice(digits.format(txid).as_bytes());
            out.push(b'"');
        }
        match self.effect {
            Effect::Upsert => {}
            Effect::Retract => out.extend_from_slice(br#","retracts":"key""#),
            Effect::Reset => out.extend_from_slice(br#","retracts":"all""#),
        }
        if mode == Mode::State {
            out.extend([r#","change":""#, self.change(), "\""].into_iter().flat_map(str::bytes));
        }
        out.extend_from_slice(br#","data":"#);
        match (mode, self.effect, numbers) {
            (Mode::State, Effect::Reset, _) => out.extend_from_slice(b"{}"),
            (Mode::State, Effect::Retract, _) => {
                self.write_members(numbers, |place| self.event_type.key_places().contains(&place), out);
            }
            (.., Numbers::Plain) => json::write_on_one_line(self.data, out),
            (.., Numbers::String) => self.write_members(numbers, |_| true, out),
        }
        out.push(b'}');
    }

    /// Appends its data with every attribute outside the key made null.
    #[doc(hidden)]
    pub fn write_key_alone(&self, out: &mut Vec<u8>) {
        for (place, (attribute, value)) in self.event_type.attributes().iter().zip(self.values()).enumerate() {
            out.push(if place == 0 { b'{' } else { b',' });
            let value = if self.event_type.key_places().contains(&place) { value } else { "null" };
            out.extend([&attribute.json_name[..], b":", value.as_bytes()].into_iter().flatten());
        }
        out.push(b'}');
    }

    /// Appends bytes that stand for its key. They are the same for numbers and padded text that are equal in
    /// SQL however they are written, and rise with whole numbers.
    #[doc(hidden)]
    pub fn write_key(&self, out: &mut Vec<u8>) {
        for (&place, value) in self.event_type.key_places().iter().zip(self.key_values()) {
            let value = self.as_key(place, value);
            out.push(u8::try_from(value.len()).unwrap_or(u8::MAX));
            out.extend_from_slice(value.as_bytes());
            out.push(0);
        }
    }

    /// The one spelling that `value`, of the attribute at `place`, has as a part of a key.
    #[doc(hidden)]
    pub fn as_key<'v>(&self, place: usize, value: &'v str) -> Cow<'v, str> {
        let Some(sql_type) = self.event_type.attributes().get(place).map(|one| one.sql_type) else {
            return value.into();
        };
        match sql_type.scalar {
            _ if sql_type.array => value.into(),
            Scalar::Numeric(_) if value.contains('.') => value.trim_end_matches('0').trim_end_matches('.').into(),
            Scalar::Real | Scalar::Double if value == "-0" => "0".into(),
            Scalar::Char(_) if value.ends_with(" \"") => {
                format!("{}\"", value[..value.len() - 1].trim_end_matches(' ')).into()
            }
            _ => value.into(),
        }
    }

    /// The JSON of each attribute's value, in the type's order.
    pub fn values(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        json::members(str::from_utf8(self.data).unwrap_or("")).map(|(_, value)| value)
    }

    /// The JSON of each of the key's values; none if its type has no key.
    pub fn key_values(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let values = self.values();
        self.event_type.key_places().iter().map(move |&place| values.clone().nth(place).unwrap_or("null"))
    }

    /// A key of one attribute is its value's text, and a longer one is the text of a JSON array.
    fn write_partition_key(&self, out: &mut Vec<u8>) {
        let mut values = self.key_values();
        match self.event_type.key_places() {
            [_] => match values.next().unwrap_or("null") {
                // CloudEvents forbids an empty key.
                text if text.len() > 2 && text.starts_with('"') => out.extend_from_slice(text.as_bytes()),
                other => json::write_string(other, out),
            },
            _ => json::write_string(&format!("[{}]", values.collect::<Vec<_>>().join(",")), out),
        }
    }

    fn write_members(&self, numbers: Numbers, is_wanted: impl Fn(usize) -> bool, out: &mut Vec<u8>) {
        out.push(b'{');
        let members = self.event_type.attributes().iter().zip(self.values()).enumerate();
        for (nth, (_, (attribute, value))) in members.filter(|(place, _)| is_wanted(*place)).enumerate() {
            if nth > 0 {
                out.push(b',');
            }
            out.extend_from_slice(&attribute.json_name);
            out.push(b':');
            if numbers == Numbers::Plain || !matches!(attribute.sql_type.scalar, Scalar::BigInt | Scalar::Numeric(_)) {
                json::write_on_one_line(value.as_bytes(), out);
                continue;
            }
            // The value is a number, null, "NaN" or an infinity, or nested arrays of those.
            for piece in value.split_inclusive(['[', ']', ',']) {
                let token = piece.trim_end_matches(['[', ']', ',']);
                let quote = if token.starts_with(|c: char| c == '-' || c.is_ascii_digit()) { "\"" } else { "" };
                for part in [quote, token, quote, &piece[token.len()..]] {
                    out.extend_from_slice(part.as_bytes());
                }
            }
        }
        out.push(b'}');
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// An event of the source `shop` at sequence number 42.
    pub(crate) fn event<'a>(event_type: &'a EventType, data: &'a str) -> EventRef<'a> {
        let position = Position { incarnation: Incarnation(7), sequence: 42 };
        let time = "2005-01-14T11:48:23.12Z".parse().unwrap();
        EventRef {
            id: EventId(1),
            source: "shop",
            position,
            time,
            txid: None,
            effect: Default::default(),
            event_type,
            data: data.as_bytes(),
        }
    }

    fn line(event: EventRef, numbers: Numbers) -> String {
        let mut out = Vec::new();
        event.write_json(numbers, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn an_event_is_one_cloudevent_on_one_line() {
        let event_type = EventType::parse("A \"b\"", "id text, doc json", &["id"]).unwrap();
        let event = EventRef { txid: Some(9), ..event(&event_type, "{\"id\":\"x\",\"doc\":[1,\r\n2]}") };
        let expected = concat!(
            r#"{"specversion":"1.0","id":"00000000-0000-0000-0000-000000000001","source":"shop","type":"A \"b\"","#,
            r#""time":"2005-01-14T11:48:23.120Z","incarnation":"0000000000000007","sequence":"00000000000000000042","#,
            r#""partitionkey":"x","txid":"9","data":{"id":"x","doc":[1,  2]}}"#
        );
        assert_eq!(line(event, Numbers::Plain), expected);
    }

    #[test]
    fn wide_numbers_are_quoted_on_request_and_a_long_key_is_an_array() {
        let event_type = EventType::parse("T", "a int, b bigint, c numeric[], d text", &["d", "a"]).unwrap();
        let data = r#"{"a":1,"b":-9007199254740993,"c":[[1.50,null],["NaN",2]],"d":"5"}"#;
        let written: Value = serde_json::from_str(&line(event(&event_type, data), Numbers::String)).unwrap();
        assert_eq!(
            written["data"],
            json!({"a": 1, "b": "-9007199254740993", "c": [["1.50", null], ["NaN", "2"]], "d": "5"})
        );
        assert_eq!(written["partitionkey"], r#"["5",1]"#);
    }
}
