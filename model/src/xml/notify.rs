//! Events in XML: `<notify>` with an element for each attribute that is not NULL. A value that XML text cannot carry,
//! such as one with a control character, is written as JSON and marked `encoding="json"`.

use std::borrow::Cow;

use super::{
    document::Document,
    escape::{element_name, is_allowed, write_property, write_text},
};
use crate::{
    Effect, EventRef, EventType,
    input::{Decoded, Events, InputError, Published, effect, write_data, write_value},
    json,
    types::{Attribute, Scalar, SqlType},
    value::Field,
};

impl EventRef<'_> {
    /// Appends the event's type and data as a `<hermes>` document, on one line and without a line break.
    pub fn write_xml(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(b"<hermes><notify");
        write_property("type", self.event_type.name(), out);
        match self.effect {
            Effect::Upsert => {}
            Effect::Retract => write_property("retracts", "key", out),
            Effect::Reset => write_property("retracts", "all", out),
        }
        out.push(b'>');
        for (attribute, value) in
            self.event_type.attributes().iter().zip(self.values()).filter(|&(_, value)| value != "null")
        {
            let name = element_name(attribute.name());
            let (text, marked) = match as_text(attribute.sql_type, value) {
                Some(text) => (text, ""),
                None => {
                    (value.replace('\u{fffe}', "\\ufffe").replace('\u{ffff}', "\\uffff").into(), " encoding=\"json\"")
                }
            };
            out.extend(["<", &name, marked, ">"].into_iter().flat_map(str::bytes));
            write_text(&text, false, out);
            out.extend(["</", &name, ">"].into_iter().flat_map(str::bytes));
        }
        out.extend_from_slice(b"</notify></hermes>");
    }
}

/// The text from which `json` would be read back, if there is one that XML allows.
fn as_text(sql_type: SqlType, json: &str) -> Option<Cow<'_, str>> {
    let text = match sql_type.scalar {
        _ if sql_type.array => json.into(),
        Scalar::Json | Scalar::Jsonb => json.into(),
        Scalar::Other if !json.starts_with('"') => return None,
        Scalar::Timestamp(_) | Scalar::Timestamptz(_) => json::text(json)?.replacen('T', " ", 1).into(),
        _ => json::text(json)?,
    };
    text.chars().all(is_allowed).then_some(text)
}

/// The `<notify>` elements of one or more documents.
pub(crate) struct Notifications<'a> {
    event_type: &'a EventType,
    document: Document<'a>,
    /// For each attribute, its canonical JSON, or nothing while the event has not given it.
    values: Vec<Vec<u8>>,
}

impl<'a> Notifications<'a> {
    pub(crate) fn new(event_type: &'a EventType, text: Decoded<'a>) -> Self {
        Self { event_type, document: Document::new(text), values: vec![Vec::new(); event_type.attributes().len()] }
    }

    fn read(&mut self, data: &mut Vec<u8>) -> Result<Option<Effect>, InputError> {
        let Some(message) = self.document.message()? else { return Ok(None) };
        if message.name != "notify" {
            return Err(message.unexpected("<notify>"));
        }
        let [given, retracts] = message.properties(["type", "retracts"])?;
        let effect = effect(retracts)?;
        if let Some(given) = given
            && given != self.event_type.name()
        {
            return Err(InputError::wrong_type(self.event_type, given));
        }
        let (mut text, mut size) = (String::new(), 0);
        while let Some(child) = self.document.child()? {
            let place = self.event_type.place(&child.name);
            let place = place.ok_or_else(|| InputError::unknown_attribute(self.event_type, &child.name))?;
            if !self.values[place].is_empty() {
                return Err(InputError::repeated_attribute(&child.name));
            }
            text.clear();
            self.document.text(&mut text)?;
            let attribute = &self.event_type.attributes()[place];
            write_value(
                attribute,
                field(attribute, child.properties(["nil", "encoding"])?, &text)?,
                &mut self.values[place],
            )?;
            size += self.values[place].len();
            if size > crate::record::MAX_EVENT_BYTES {
                // `write_data` refuses it.
                break;
            }
        }
        write_data(self.event_type, data, |place, _, out| {
            let value = std::mem::take(&mut self.values[place]);
            out.extend_from_slice(if value.is_empty() { b"null" } else { &value });
            Ok(())
        })?;
        Ok(Some(effect))
    }
}

impl Events for Notifications<'_> {
    fn next<'d>(&mut self, data: &'d mut Vec<u8>) -> Result<Option<Published<'d>>, InputError> {
        let found = self.read(data).map_err(|error| error.on_line(self.document.line()))?;
        Ok(found.map(|effect| Published { data, time: None, effect }))
    }
}

fn field<'t>(
    attribute: &Attribute,
    [nil, encoding]: [Option<&str>; 2],
    text: &'t str,
) -> Result<Field<'t>, InputError> {
    let refuse = |cause| Err(InputError::bad_value(attribute, Field::Text(text), cause));
    let blank = text.trim_ascii().is_empty();
    match (nil, encoding) {
        (Some("true" | "1"), _) if blank => Ok(Field::Json("null")),
        (Some("true" | "1"), _) => refuse("is in an element that is marked nil"),
        (_, Some("json")) if serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok() => {
            Ok(Field::Json(text.trim_ascii()))
        }
        (_, Some(_)) => refuse("must be JSON, which is the only encoding"),
        _ if blank && !attribute.sql_type.may_be_blank() => Ok(Field::Json("null")),
        _ => Ok(Field::Text(text)),
    }
}
