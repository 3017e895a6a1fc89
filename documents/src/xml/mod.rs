//! XML as patterns see it: elements, attributes and text, in one list in document order.
//!
//! Names are kept as they are written, with any prefix. Nothing is ever fetched or expanded, since DTDs are refused.

mod read;

use std::ops::Range;

pub use read::{parse, parse_fragment};
use tidings_model::{EventRef, EventType, xml::element_name};

/// The place of the node that holds the outermost element.
pub(crate) const ROOT: usize = 0;

/// A document, or a fragment that is to be appended to one.
#[derive(Clone, Debug)]
pub struct Tree {
    nodes: Vec<Node>,
    /// All its text in document order, so that each element's is one piece.
    text: String,
    /// The names, and the values of attributes.
    markup: String,
    streams: Vec<Stream>,
}

/// A `t:stream` element. Patterns see its fragments in its place, and do not see it.
#[derive(Clone, Debug)]
pub struct Stream {
    /// Its attributes' names and values, as written.
    pub attributes: Vec<(String, String)>,
    /// The line on which it begins, from 1.
    pub line: usize,
    /// The character of that line at which it begins, from 1.
    pub column: usize,
    pub(crate) node: usize,
}

/// Why some XML is refused, and where.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{cause} (line {line}, column {column} of the XML)")]
pub struct Error {
    cause: String,
    line: usize,
    column: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Root,
    Element,
    Attribute,
    Text,
    Stream,
}

#[derive(Clone, Debug)]
struct Node {
    kind: Kind,
    name: Range<u32>,
    value: Range<u32>,
    /// The place after its last descendant.
    end: u32,
}

/// A document's `t:stream` elements, in order. A stream's number is its place here.
pub fn streams(document: &Tree) -> &[Stream] {
    &document.streams
}

/// An event as `<Type><attribute>…</attribute></Type>`. A NULL has no element.
///
/// The name and the attributes are those of `planned`, whichever version or subtype the event has, so the fragment is
/// always one that the analysis has foreseen.
pub fn of_event(planned: &EventType, event: &EventRef<'_>) -> Tree {
    let mut tree = Tree::new();
    let outer = tree.open(Kind::Element, &element_name(planned.name()));
    let (given, values) = (event.event_type.attributes(), event.values().collect::<Vec<_>>());
    for (place, attribute) in planned.attributes().iter().enumerate() {
        let is_at = |&at: &usize| given.get(at).is_some_and(|one| one.name() == attribute.name());
        let found = [place].into_iter().chain(0..given.len()).find(is_at);
        let Some(&json) = found.and_then(|at| values.get(at)).filter(|&&json| json != "null") else { continue };
        let inner = tree.open(Kind::Element, &element_name(attribute.name()));
        let string = json.starts_with('"').then(|| serde_json::from_str::<String>(json).ok()).flatten();
        tree.add_text(string.as_deref().unwrap_or(json), false);
        tree.close(inner);
    }
    tree.close(outer);
    tree.close(ROOT);
    tree
}

impl Stream {
    /// The value of one of its attributes.
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// An error at its position.
    pub(crate) fn error(&self, cause: impl Into<String>) -> Error {
        Error { cause: cause.into(), line: self.line, column: self.column }
    }
}

impl Tree {
    /// How many elements, attributes and pieces of text it has.
    pub fn nodes(&self) -> usize {
        self.nodes.len() - 1
    }

    pub(crate) fn kind(&self, node: usize) -> Kind {
        self.nodes[node].kind
    }

    pub(crate) fn name(&self, node: usize) -> &str {
        slice(&self.markup, &self.nodes[node].name)
    }

    /// What XPath calls the string-value.
    pub(crate) fn value(&self, node: usize) -> &str {
        let node = &self.nodes[node];
        slice(if node.kind == Kind::Attribute { &self.markup } else { &self.text }, &node.value)
    }

    /// The places of a node and of all inside it.
    pub(crate) fn span(&self, node: usize) -> Range<usize> {
        node..self.nodes[node].end as usize
    }

    /// A node's attributes, and then its children.
    pub(crate) fn children(&self, node: usize) -> impl Iterator<Item = usize> + use<'_> {
        let end = self.span(node).end;
        let inside = move |child: usize| (child < end).then_some(child);
        std::iter::successors(inside(node + 1), move |&child| inside(self.span(child).end))
    }

    fn new() -> Self {
        let mut tree = Self { nodes: Vec::new(), text: String::new(), markup: String::new(), streams: Vec::new() };
        tree.open(Kind::Root, "");
        tree
    }

    fn open(&mut self, kind: Kind, name: &str) -> usize {
        let (place, at) = (self.nodes.len(), self.text.len() as u32);
        self.nodes.push(Node { kind, name: push(&mut self.markup, name), value: at..at, end: place as u32 + 1 });
        place
    }

    fn close(&mut self, node: usize) {
        self.nodes[node].end = self.nodes.len() as u32;
        self.nodes[node].value.end = self.text.len() as u32;
    }

    fn add_attribute(&mut self, name: &str, value: &str) {
        let node = self.open(Kind::Attribute, name);
        self.nodes[node].value = push(&mut self.markup, value);
    }

    /// Adds a text node, or `continues` the last node, which is one.
    fn add_text(&mut self, text: &str, continues: bool) {
        if !text.is_empty() {
            let node = if continues { self.nodes.len() - 1 } else { self.open(Kind::Text, "") };
            self.text.push_str(text);
            self.close(node);
        }
    }
}

/// Whether a name can begin with `c`.
pub(crate) fn starts_name(c: char) -> bool {
    c == '_' || c.is_alphabetic()
}

/// Whether `c` can follow the first character of a name, or of its part after the prefix.
pub(crate) fn continues_name(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | '.' | '·' | '\u{300}'..='\u{36f}' | '\u{900}'..='\u{1fff}')
}

/// Whether XML and XPath take `c` for space.
pub(crate) fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\r' | '\n')
}

fn push(buffer: &mut String, text: &str) -> Range<u32> {
    buffer.push_str(text);
    (buffer.len() - text.len()) as u32..buffer.len() as u32
}

fn slice<'a>(buffer: &'a str, range: &Range<u32>) -> &'a str {
    &buffer[range.start as usize..range.end as usize]
}
