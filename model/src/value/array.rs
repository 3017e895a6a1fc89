//! Arrays of any dimensions, whose elements are all of one type. Subscripts start at 1, since an event keeps no bounds.

use std::cmp::Ordering;

use super::{
    Cause, Surplus, Value,
    canonical::{MAX_DIMENSIONS, array_literal_to_json, unescape},
};
use crate::{json, types::Scalar};

/// `==` and hashing are structural, as for [`Value`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Array {
    /// The length of each dimension. An empty array has none.
    pub dimensions: Vec<usize>,
    /// The last subscript varies fastest.
    pub elements: Vec<Value<'static>>,
}

impl Array {
    /// An array of one dimension, or an empty one.
    pub(crate) fn list(elements: Vec<Value<'static>>) -> Self {
        Self { dimensions: if elements.is_empty() { Vec::new() } else { vec![elements.len()] }, elements }
    }

    /// Reads a literal such as `{1,NULL}`.
    pub(crate) fn parse(element: Scalar, text: &str) -> Result<Self, Cause> {
        let json = array_literal_to_json(text.trim_ascii()).filter(|json| json.starts_with('['));
        let json = json.ok_or(r#"is not an array; write it like {a,"b c",NULL}"#)?;
        Self::read(&json, MAX_DIMENSIONS, |item| match item {
            "null" => Ok(Value::Null),
            _ => Value::parse(element, &unescape(item)?, Surplus::Dropped).map(Value::into_owned),
        })
    }

    /// Reads an attribute's canonical JSON, which is not `null`.
    pub(crate) fn from_json(element: Scalar, json: &str) -> Result<Self, Cause> {
        // Where an element may be a JSON array itself, nothing tells it from a further dimension.
        let most_dimensions = if element.is_any_json() { 1 } else { MAX_DIMENSIONS };
        Self::read(json, most_dimensions, |item| Value::from_json(element, item).map(Value::into_owned))
    }

    fn read(
        json: &str,
        most_dimensions: usize,
        read_element: impl Fn(&str) -> Result<Value<'static>, Cause>,
    ) -> Result<Self, Cause> {
        let ragged = || format!("is an array with uneven rows, or with more than {MAX_DIMENSIONS} dimensions").into();
        let is_row = |item: &&str| most_dimensions > 1 && item.starts_with('[');
        let mut items: Vec<&str> = json::items(json).collect();
        let mut dimensions = vec![items.len()];
        while items.iter().any(is_row) {
            let length = json::items(items[0]).count();
            let even = items.iter().all(|row| is_row(row) && json::items(row).count() == length);
            if !even || dimensions.len() == most_dimensions {
                return Err(ragged());
            }
            dimensions.push(length);
            items = items.into_iter().flat_map(json::items).collect();
        }
        if items.is_empty() {
            dimensions.clear();
        }
        let elements = items.into_iter().map(read_element).collect::<Result<_, _>>();
        Ok(Self { dimensions, elements: elements.map_err(|cause| format!("has an element that {cause}"))? })
    }

    /// The array as PostgreSQL prints it.
    pub(crate) fn to_text(&self, element: Scalar) -> String {
        let mut out = String::new();
        write_rows(&self.dimensions, &self.elements, element, &mut out);
        out
    }

    /// PostgreSQL's order: by the elements, and then by the shape.
    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        let shape = |array: &Self| (array.elements.len(), array.dimensions.len());
        let mut orders = self.elements.iter().zip(&other.elements).map(|(a, b)| Self::compare_elements(a, b));
        (orders.find(|order| order.is_ne()))
            .unwrap_or_else(|| shape(self).cmp(&shape(other)).then_with(|| self.dimensions.cmp(&other.dimensions)))
    }

    /// The order of elements, in which NULL equals itself and is above all else.
    pub(crate) fn compare_elements(a: &Value<'_>, b: &Value<'_>) -> Ordering {
        a.compare(b).unwrap_or_else(|| matches!(a, Value::Null).cmp(&matches!(b, Value::Null)))
    }
}

fn write_rows(dimensions: &[usize], elements: &[Value<'_>], element: Scalar, out: &mut String) {
    let inner = dimensions.get(1..).unwrap_or_default();
    out.push('{');
    for (place, row) in elements.chunks(inner.iter().product::<usize>().max(1)).enumerate() {
        out.extend((place > 0).then_some(','));
        match row {
            _ if !inner.is_empty() => write_rows(inner, row, element, out),
            [Value::Null] => out.push_str("NULL"),
            _ => write_element(&row[0].to_text(element), out),
        }
    }
    out.push('}');
}

fn write_element(text: &str, out: &mut String) {
    let special = |c| matches!(c, '"' | '\\' | '{' | '}' | ',' | ' ' | '\t'..='\r');
    let quote = (text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(special)).then_some('"');
    out.extend(quote);
    out.extend(text.chars().flat_map(|c| matches!(c, '"' | '\\').then_some('\\').into_iter().chain([c])));
    out.extend(quote);
}
