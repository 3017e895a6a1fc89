//! Types in XML: `<advertise>` with an `<att>` for each attribute and a `<key>` for each part of the key.
//! A subtype has `extends`.

use super::{
    document::{Document, Element},
    escape::write_property,
};
use crate::{
    Attribute, EventType, TypeInfo,
    input::{Decoded, InputError},
};

/// A type coming into being, or going.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Advertisement {
    /// Events of this type will be published.
    Advertise(EventType),
    /// Events of the type of this name no longer will be.
    Unadvertise(String),
}

impl Advertisement {
    /// What advertises these types again, each supertype before its subtypes.
    pub fn of_all(types: &[TypeInfo]) -> Vec<Self> {
        let mut types: Vec<_> = types.iter().map(|info| info.event_type.clone()).collect();
        types.sort_by_key(|event_type| event_type.supertypes().count());
        types.into_iter().map(Self::Advertise).collect()
    }
}

/// Reads the `<advertise>` and `<unadvertise>` elements of one or more documents.
pub fn read_advertisements(mut bytes: &[u8]) -> Result<Vec<Advertisement>, InputError> {
    let mut document = Document::new(Decoded::new(&mut bytes)?);
    let list: Result<_, _> = std::iter::from_fn(|| read_next(&mut document).transpose()).collect();
    list.map_err(|error| error.on_line(document.line()))
}

/// Appends one `<hermes>` document, on one line and without a line break.
pub fn write_advertisements(list: &[Advertisement], out: &mut Vec<u8>) {
    let tag = |out: &mut Vec<u8>, start: &str, properties: &[(&str, Option<&str>)], end: &str| {
        out.extend_from_slice(start.as_bytes());
        for (key, value) in properties {
            value.inspect(|value| write_property(key, value, out));
        }
        out.extend_from_slice(end.as_bytes());
    };
    out.extend_from_slice(b"<hermes>");
    for advertisement in list {
        match advertisement {
            Advertisement::Unadvertise(name) => tag(out, "<unadvertise", &[("type", Some(name))], "/>"),
            Advertisement::Advertise(event_type) => {
                tag(out, "<advertise", &[("type", Some(event_type.name())), ("extends", event_type.extends())], ">");
                for attribute in event_type.attributes() {
                    let (name, type_name) = (Some(attribute.name()), Some(attribute.type_name()));
                    tag(out, "<att", &[("name", name), ("type", type_name), ("base", attribute.base.as_deref())], "/>");
                }
                for part in event_type.key() {
                    tag(out, "<key", &[("name", Some(part))], "/>");
                }
                out.extend_from_slice(b"</advertise>");
            }
        }
    }
    out.extend_from_slice(b"</hermes>");
}

fn read_next(document: &mut Document<'_>) -> Result<Option<Advertisement>, InputError> {
    let Some(message) = document.message()? else { return Ok(None) };
    if !matches!(message.name.as_str(), "advertise" | "unadvertise") {
        return Err(message.unexpected("<advertise> or <unadvertise>"));
    }
    if message.name == "unadvertise" {
        let name = only_property(&message, "type")?;
        return expect_empty(document).map(|()| Some(Advertisement::Unadvertise(name.into())));
    }
    let [name, extends] = message.properties(["type", "extends"])?;
    let name = name.ok_or_else(|| message.lacks("type"))?;
    let (mut attributes, mut key) = (Vec::new(), Vec::new());
    while let Some(child) = document.child()? {
        match child.name.as_str() {
            "att" => {
                let [name, type_name, base] = child.properties(["name", "type", "base"])?;
                let (name, type_name) =
                    (name.ok_or_else(|| child.lacks("name"))?, type_name.ok_or_else(|| child.lacks("type"))?);
                attributes.push(Attribute::with_base(name, type_name, base).map_err(InputError::new)?);
            }
            "key" => key.push(only_property(&child, "name")?.into()),
            _ => return Err(child.unexpected("<att> or <key>")),
        }
        expect_empty(document)?;
    }
    let event_type = EventType::new(name, attributes, key).and_then(|own| match extends {
        Some(supertype) => own.extending(supertype),
        None => Ok(own),
    });
    Ok(Some(Advertisement::Advertise(event_type.map_err(InputError::new)?)))
}

fn only_property<'e>(element: &'e Element, key: &str) -> Result<&'e str, InputError> {
    element.properties([key])?[0].ok_or_else(|| element.lacks(key))
}

fn expect_empty(document: &mut Document<'_>) -> Result<(), InputError> {
    document.child()?.map_or(Ok(()), |child| Err(child.unexpected("a closing tag")))
}
