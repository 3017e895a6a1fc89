//! Walks the elements of one or more `<hermes>` documents. DTDs are refused, so no entity is ever expanded or fetched.

use std::fmt::Display;

use quick_xml::{
    Reader, XmlVersion,
    escape::resolve_xml_entity,
    events::{BytesStart, Event},
};

use super::escape;
use crate::{
    diagnostic::quote,
    input::{Decoded, InputError},
};

pub(super) struct Document<'a> {
    reader: Reader<Decoded<'a>>,
    buffer: Vec<u8>,
    depth: usize,
}

/// An opening tag. Its XML attributes are called properties here, since a type has attributes.
pub(super) struct Element {
    pub name: String,
    properties: Vec<(String, String)>,
}

impl<'a> Document<'a> {
    pub(crate) fn new(text: Decoded<'a>) -> Self {
        let mut reader = Reader::from_reader(text);
        reader.config_mut().expand_empty_elements = true;
        Self { reader, buffer: Vec::new(), depth: 0 }
    }

    pub(crate) fn line(&self) -> u64 {
        self.reader.get_ref().line()
    }

    /// Opens the next element that is directly inside a `<hermes>`.
    pub(crate) fn message(&mut self) -> Result<Option<Element>, InputError> {
        loop {
            self.reader.get_mut().start_row();
            let outside = self.depth == 0;
            match self.child()? {
                Some(root) if outside && root.name != "hermes" => return Err(root.unexpected("<hermes>")),
                None if outside => return Ok(None),
                Some(message) if !outside => return Ok(Some(message)),
                _ => {}
            }
        }
    }

    /// Opens the next element inside the open one, or else closes that.
    pub(crate) fn child(&mut self) -> Result<Option<Element>, InputError> {
        let mut text = String::new();
        let child = self.advance(&mut text)?;
        match text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}') {
            "" => Ok(child),
            stray => Err(InputError::new(format_args!("expected an XML element, found {}", quote(stray)))),
        }
    }

    /// Appends the text of the open element, and closes it.
    pub(crate) fn text(&mut self, text: &mut String) -> Result<(), InputError> {
        self.advance(text)?.map_or(Ok(()), |child| Err(child.unexpected("text, with any < written as &lt;")))
    }

    /// Reads up to the next tag, appending the text on the way, and gives the tag if it is an opening one.
    fn advance(&mut self, text: &mut String) -> Result<Option<Element>, InputError> {
        loop {
            self.buffer.clear();
            let event = self.reader.read_event_into(&mut self.buffer).map_err(|error| match error {
                quick_xml::Error::Io(error) => InputError::new(error),
                error => unreadable(&error),
            })?;
            match event {
                Event::Start(tag) | Event::Empty(tag) => {
                    self.depth += 1;
                    return Element::new(&tag).map(Some);
                }
                Event::End(_) => {
                    self.depth = self.depth.saturating_sub(1);
                    return Ok(None);
                }
                Event::Eof if self.depth == 0 => return Ok(None),
                Event::Eof => return Err(malformed("it ends before its closing tags")),
                Event::Text(part) => text.push_str(&part.xml10_content()),
                Event::CData(part) => text.push_str(&part.xml10_content()),
                Event::GeneralRef(reference) => {
                    match reference.resolve_char_ref().map_err(|error| unreadable(&error))? {
                        Some(c) => text.push(c),
                        None => {
                            let name = reference.xml10_content();
                            let unknown = || {
                                malformed(format_args!("the entity &{name}; is unknown; write the character itself"))
                            };
                            text.push_str(resolve_xml_entity(&name).ok_or_else(unknown)?);
                        }
                    }
                }
                Event::DocType(_) => return Err(InputError::new("a DTD is not accepted; remove the <!DOCTYPE>")),
                Event::Comment(_) | Event::Decl(_) | Event::PI(_) => {}
            }
        }
    }
}

impl Element {
    fn new(tag: &BytesStart<'_>) -> Result<Self, InputError> {
        /// No element of the format has nearly so many, and checking for repeats is slow.
        const MAX_PROPERTIES: usize = 64;
        let mut properties = Vec::new();
        for (count, property) in tag.attributes().enumerate() {
            let property = property.map_err(malformed)?;
            if count == MAX_PROPERTIES {
                return Err(malformed(format_args!("a tag has more than {MAX_PROPERTIES} attributes")));
            }
            let key = property.key.local_name().into_inner();
            // Namespace declarations, xml:lang and the like say nothing about the data, but xsi:nil does.
            if key == "nil" || (key != "xmlns" && property.key.prefix().is_none()) {
                let value = property.normalized_value(XmlVersion::Implicit1_0).map_err(|error| unreadable(&error))?;
                properties.push((key.to_owned(), escape::decode(&value).into_owned()));
            }
        }
        Ok(Self { name: escape::decode(tag.local_name().into_inner()).into_owned(), properties })
    }

    /// The values of the properties named `keys`. Any other property is an error, since it would be lost.
    pub(crate) fn properties<const N: usize>(&self, keys: [&str; N]) -> Result<[Option<&str>; N], InputError> {
        let mut values = [None; N];
        for (key, value) in &self.properties {
            let Some(place) = keys.iter().position(|known| known == key) else {
                let (name, key, known) = (quote(&self.name), quote(key), keys.join(", "));
                return Err(InputError::new(format_args!("the element {name} takes no {key}; it takes {known}")));
            };
            values[place] = Some(value.as_str());
        }
        Ok(values)
    }

    /// The error for a property that must be there.
    pub(crate) fn lacks(&self, key: &str) -> InputError {
        InputError::new(format_args!("<{}> needs {key}=\"…\"", self.name))
    }

    /// The error for an element that does not belong here.
    pub(crate) fn unexpected(&self, expected: &str) -> InputError {
        InputError::new(format_args!("expected {expected}, found the element {}", quote(&self.name)))
    }
}

/// The reader's own message is only a category, and its source has the cause.
fn unreadable(error: &dyn std::error::Error) -> InputError {
    malformed(error.source().unwrap_or(error))
}

fn malformed(cause: impl Display) -> InputError {
    let cause: String = cause.to_string().chars().filter(|c| !c.is_control()).take(200).collect();
    InputError::new(format_args!("the XML is malformed: {cause}"))
}
