//! The terms of `t:`, and the IRIs of sources, attributes, types and views. Each name has exactly one IRI.

use oxrdf::{NamedNode, NamedNodeRef};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// What the prefix `t:` stands for.
pub const NAMESPACE: &str = "urn:tidings:";
/// The class of sources.
pub(crate) const SOURCE: NamedNodeRef<'_> = NamedNodeRef::new_unchecked("urn:tidings:Source");
/// The class of the sources that views and documents write to.
pub const DERIVED: NamedNodeRef<'_> = NamedNodeRef::new_unchecked("urn:tidings:DerivedSource");
/// The class of event types.
pub(crate) const TYPE: NamedNodeRef<'_> = NamedNodeRef::new_unchecked("urn:tidings:Type");
/// The name of a source, a type or an attribute.
pub const NAME: NamedNodeRef<'_> = NamedNodeRef::new_unchecked("urn:tidings:name");
/// From a source to a type of its events.
pub(crate) const PUBLISHES: NamedNodeRef<'_> = NamedNodeRef::new_unchecked("urn:tidings:publishes");
/// From a source or a type to one of its attributes.
pub(crate) const ATTRIBUTE: NamedNodeRef<'_> = NamedNodeRef::new_unchecked("urn:tidings:attribute");
/// An attribute's type in SQL, as text.
pub(crate) const DATATYPE: NamedNodeRef<'_> = NamedNodeRef::new_unchecked("urn:tidings:datatype");
/// From a type to an attribute of its key.
pub(crate) const KEY: NamedNodeRef<'_> = NamedNodeRef::new_unchecked("urn:tidings:key");
/// From a type to its supertype.
pub(crate) const EXTENDS: NamedNodeRef<'_> = NamedNodeRef::new_unchecked("urn:tidings:extends");
/// The function that gives the Euclidean distance between two points.
pub(crate) const DISTANCE: NamedNodeRef<'_> = NamedNodeRef::new_unchecked("urn:tidings:distance");

/// The prefixes that need no declaration.
pub(crate) const PREFIXES: [(&str, &str); 4] = [
    ("t", NAMESPACE),
    ("rdf", "http://www.w3.org/1999/02/22-rdf-syntax-ns#"),
    ("rdfs", "http://www.w3.org/2000/01/rdf-schema#"),
    ("xsd", "http://www.w3.org/2001/XMLSchema#"),
];

const SOURCES: &str = "urn:tidings:source:";
pub(crate) const TYPES: &str = "urn:tidings:type:";
pub(crate) const VIEWS: &str = "urn:tidings:view:";
const ATTRIBUTES: &str = "/attribute/";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The term `t:{local}`. `local` must be fit for an IRI.
pub fn term(local: &str) -> NamedNode {
    NamedNode::new_unchecked(format!("{NAMESPACE}{local}"))
}

/// The IRI of a source.
pub fn source(name: &str) -> NamedNode {
    under(SOURCES, name)
}

/// The IRI of an attribute of a source's events.
pub(crate) fn attribute(source_name: &str, name: &str) -> NamedNode {
    attribute_under(&source(source_name), name)
}

/// The IRI of a type.
pub fn event_type(name: &str) -> NamedNode {
    under(TYPES, name)
}

/// The IRI of a view. Those of its operators go on with a slash.
pub fn view(name: &str) -> NamedNode {
    under(VIEWS, name)
}

/// The name of the source that has this IRI.
pub fn source_name(iri: &str) -> Option<String> {
    decode(iri.strip_prefix(SOURCES)?)
}

/// The source and the name of the attribute that has this IRI.
pub(crate) fn attribute_name(iri: &str) -> Option<(String, String)> {
    let (source, name) = iri.split_once(ATTRIBUTES)?;
    Some((source_name(source)?, decode(name)?))
}

/// The name of the type that has this IRI.
pub fn type_name(iri: &str) -> Option<String> {
    decode(iri.strip_prefix(TYPES)?)
}

/// The name of the view that has this IRI, or whose operator has it.
pub fn view_name(iri: &str) -> Option<String> {
    decode(iri.strip_prefix(VIEWS)?.split('/').next()?)
}

/// The name of the source that has this IRI, or one that this IRI continues with `/` or `#`.
pub(crate) fn owning_source(iri: &str) -> Option<String> {
    source_name(iri.split(['/', '#']).next()?)
}

pub(crate) fn attribute_under(owner: &NamedNode, name: &str) -> NamedNode {
    under(&format!("{}{ATTRIBUTES}", owner.as_str()), name)
}

fn under(start: &str, name: &str) -> NamedNode {
    NamedNode::new_unchecked(format!("{start}{}", utf8_percent_encode(name, ESCAPED)))
}

fn decode(encoded: &str) -> Option<String> {
    let name = percent_decode_str(encoded).decode_utf8().ok()?.into_owned();
    (!name.is_empty() && utf8_percent_encode(&name, ESCAPED).to_string() == encoded).then_some(name)
}
