//! A short notation for JSON Schema, in which the API is described as plain data.
//!
//! ```text
//! string integer number boolean object any time binary
//! Name        one of the named schemas
//! a|b         one of these words
//! [X]  {X}    an array of X; an object whose values are X
//! X?          X or null
//! X or Y      either
//! name=X      an object with this one member
//! ```

use serde_json::{Map, Value, json};

use super::schemas::SCHEMAS;

/// A name, a schema and a description. A name that ends in `?` may be left out. The name `..` stands for the members
/// of a named schema, and `..?` for the same, each of which may then be left out.
pub(super) type Member = (&'static str, &'static str, &'static str);

pub(super) fn schema(kind: &'static str) -> Value {
    let within = |open, close| kind.strip_prefix(open).and_then(|rest| rest.strip_suffix(close));
    if let Some((name, inner)) = kind.split_once('=') {
        object(&[(name, inner, "")])
    } else if kind.contains(" or ") {
        json!({"anyOf": kind.split(" or ").map(schema).collect::<Value>()})
    } else if let Some(inner) = kind.strip_suffix('?') {
        json!({"anyOf": [schema(inner), {"type": "null"}]})
    } else if let Some(inner) = within('[', ']') {
        json!({"type": "array", "items": schema(inner)})
    } else if let Some(inner) = within('{', '}') {
        json!({"type": "object", "additionalProperties": schema(inner)})
    } else if kind.contains('|') {
        json!({"type": "string", "enum": kind.split('|').collect::<Value>()})
    } else if kind.starts_with(char::is_uppercase) {
        json!({"$ref": format!("#/components/schemas/{kind}")})
    } else {
        match kind {
            "any" => json!({}),
            "time" => json!({"type": "string", "format": "date-time"}),
            "binary" => json!({"type": "string", "format": "binary"}),
            _ => json!({"type": kind}),
        }
    }
}

pub(super) fn object(members: &[Member]) -> Value {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    add(members, false, &mut properties, &mut required);
    json!({"type": "object", "properties": properties, "required": required})
}

pub(super) fn described(mut value: Value, about: &str) -> Value {
    if !about.is_empty() {
        value["description"] = about.into();
    }
    value
}

fn add(members: &[Member], optional: bool, properties: &mut Map<String, Value>, required: &mut Vec<&'static str>) {
    for &(name, kind, about) in members {
        let optional = optional || name.ends_with('?');
        match name.trim_end_matches('?') {
            ".." => {
                let (_, _, others) = SCHEMAS.iter().find(|other| other.0 == kind).expect("the schema is defined");
                add(others, optional, properties, required);
            }
            name => {
                properties.insert(name.into(), described(schema(kind), about));
                required.extend((!optional).then_some(name));
            }
        }
    }
}
