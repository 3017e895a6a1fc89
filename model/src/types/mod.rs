//! Event types. An [`EventType`] is valid by construction, and equal definitions have equal versions.

mod attribute;
mod inherit;
mod sql_type;

use std::{collections::HashMap, fmt, sync::Arc};

use serde::{Deserialize, Serialize, Serializer};
use sha2::{Digest, Sha256};

pub use attribute::Attribute;
pub(crate) use sql_type::{IntervalField, Scalar, SqlType};

use crate::{
    VersionId,
    diagnostic::{quote, suggest},
};

/// The most bytes in the name of a type or an attribute.
const MAX_NAME_BYTES: usize = 255;
/// The most attributes of a type: the widest table, with its old values too, has 3,201.
const MAX_ATTRIBUTES: usize = 4096;

/// One version of a type: a name, typed attributes, and optionally a key and a supertype. It is cheap to clone.
///
/// ```
/// # use tidings_model::EventType;
/// let order = EventType::parse("Order", "id bigint, total decimal(10, 2)", &["id"])?;
/// assert_eq!(order.attributes()[1].type_name(), "numeric(10,2)");
/// # Ok::<(), tidings_model::TypeError>(())
/// ```
#[derive(Clone, Deserialize)]
#[serde(try_from = "Definition")]
pub struct EventType(Arc<Validated>);

/// A definition that is wrong, or that cannot replace another. The message says where and why.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct TypeError(String);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Definition {
    name: String,
    attributes: Vec<Attribute>,
    #[serde(default, deserialize_with = "null_as_empty")]
    key: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    extends: Option<String>,
    /// The supertype's own supertypes, nearest first.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    ancestors: Vec<String>,
}

struct Validated {
    definition: Definition,
    version: VersionId,
    places: HashMap<String, usize>,
    key_places: Vec<usize>,
}

impl EventType {
    /// A type with these attributes, keyed by those that `key` names.
    pub fn new(name: &str, attributes: Vec<Attribute>, key: Vec<String>) -> Result<Self, TypeError> {
        Definition { name: name.into(), attributes, key, extends: None, ancestors: Vec::new() }.try_into()
    }

    /// A type whose attributes are written as in SQL: `a int, b text`.
    pub fn parse(name: &str, attributes: &str, key: &[&str]) -> Result<Self, TypeError> {
        Self::new(name, Attribute::parse_list(attributes)?, key.iter().map(|&name| name.into()).collect())
    }

    /// The type's name.
    pub fn name(&self) -> &str {
        &self.0.definition.name
    }

    /// Its attributes, in the order that its events have them.
    pub fn attributes(&self) -> &[Attribute] {
        &self.0.definition.attributes
    }

    /// The names of the attributes that form its key; none if it has no key.
    pub fn key(&self) -> &[String] {
        &self.0.definition.key
    }

    /// The hash of its definition.
    pub fn version(&self) -> VersionId {
        self.0.version
    }

    /// Checks that this version only adds or widens attributes of `earlier`, so that its readers keep working.
    #[doc(hidden)]
    pub fn check_replaces(&self, earlier: &Self) -> Result<(), TypeError> {
        let mut breaks: Vec<String> = (earlier.attributes().iter())
            .filter_map(|old| match self.place(old.name()).map(|place| &self.attributes()[place]) {
                Some(new) if new.holds(old) => None,
                Some(new) => {
                    Some(format!("changes {} from {} to {}", quote(old.name()), old.type_name(), new.type_name()))
                }
                None => Some(format!("drops {}", quote(old.name()))),
            })
            .take(10)
            .collect();
        if self.key() != earlier.key() {
            breaks.push(format!("changes the key from {:?} to {:?}", earlier.key(), self.key()));
        }
        if let Some(left) = earlier.supertypes().find(|supertype| !self.is_a(supertype)) {
            breaks.push(format!("no longer extends {left}"));
        }
        if breaks.is_empty() {
            return Ok(());
        }
        Err(TypeError(format!(
            "the new definition of {} would break its readers: it {}",
            self.name(),
            breaks.join(", ")
        )))
    }

    /// Whether `_source` in a filter may mean one of its attributes, so that the filter cannot ask for one source.
    #[doc(hidden)]
    pub fn hides_source(&self) -> bool {
        self.attributes().iter().any(|one| one.name().eq_ignore_ascii_case("_source"))
    }

    /// Where the attribute of exactly this name is.
    pub(crate) fn place(&self, name: &str) -> Option<usize> {
        self.0.places.get(name).copied()
    }

    /// Where the key's attributes are.
    pub(crate) fn key_places(&self) -> &[usize] {
        &self.0.key_places
    }
}

impl TryFrom<Definition> for EventType {
    type Error = TypeError;

    fn try_from(definition: Definition) -> Result<Self, TypeError> {
        let Definition { name, attributes, key, .. } = &definition;
        check_name(name)?;
        inherit::check_line(&definition)?;
        if attributes.len() > MAX_ATTRIBUTES {
            return Err(TypeError(format!("type {name} has more than {MAX_ATTRIBUTES} attributes")));
        }
        let mut places = HashMap::new();
        for (place, attribute) in attributes.iter().enumerate() {
            if places.insert(attribute.name().to_owned(), place).is_some() {
                return Err(TypeError(format!("type {name} has two attributes named {}", quote(attribute.name()))));
            }
        }
        let mut key_places = Vec::new();
        for part in key {
            let Some(&place) = places.get(part) else {
                let hint = attribute_hint(attributes, part);
                return Err(TypeError(format!(
                    "the key of {name} names {}, which is not an attribute; {hint}",
                    quote(part)
                )));
            };
            if key_places.contains(&place) {
                return Err(TypeError(format!("the key of {name} names {} twice", quote(part))));
            }
            key_places.push(place);
        }
        let digest = Sha256::digest(serde_json::to_vec(&definition).expect("a definition is strings and lists"));
        let version = VersionId(digest.iter().take(8).fold(0, |id, &byte| id << 8 | u64::from(byte)));
        Ok(Self(Arc::new(Validated { definition, version, places, key_places })))
    }
}

fn check_name(name: &str) -> Result<(), TypeError> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        let rule = format!("a name has 1 to {MAX_NAME_BYTES} bytes and no control characters");
        return Err(TypeError(format!("{} cannot name a type: {rule}", quote(name))));
    }
    Ok(())
}

/// What to tell someone who wrote `wrong` for one of `attributes`.
pub(crate) fn attribute_hint(attributes: &[Attribute], wrong: &str) -> String {
    const LISTED: usize = 12;
    let names = || attributes.iter().map(Attribute::name);
    match suggest(wrong, names()) {
        Some(name) => format!("did you mean {}?", name.escape_debug()),
        None if attributes.is_empty() => "it has no attributes".into(),
        None => {
            let listed: Vec<String> = names().take(LISTED).map(|name| name.escape_debug().to_string()).collect();
            format!("it has {}{}", listed.join(", "), if attributes.len() > LISTED { ", …" } else { "" })
        }
    }
}

fn null_as_empty<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

impl Serialize for EventType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.definition.serialize(serializer)
    }
}

impl PartialEq for EventType {
    fn eq(&self, other: &Self) -> bool {
        self.0.definition == other.0.definition
    }
}

impl Eq for EventType {}

impl fmt::Debug for EventType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(attributes: &str) -> Result<EventType, TypeError> {
        EventType::parse("T", attributes, &[])
    }

    #[test]
    fn every_spelling_of_a_type_gives_one_version() {
        let long = r#"a INTEGER, "b ""c" character varying (20) ARRAY, d timestamp(3) with time zone, e decimal(5)"#;
        let short = parse(r#"a int4,"b ""c" varchar(20)[][], d timestamptz(3), e numeric(5, 0)"#).unwrap();
        assert_eq!(parse(long).unwrap().version(), short.version());
        let names: Vec<_> = short.attributes().iter().map(|a| (a.name(), a.type_name())).collect();
        assert_eq!(names, [("a", "int"), ("b \"c", "varchar(20)[]"), ("d", "timestamptz(3)"), ("e", "numeric(5,0)")]);
        assert_ne!(parse("a int").unwrap().version(), parse("a bigint").unwrap().version());
    }

    #[test]
    fn a_misspelt_type_is_shown_with_a_suggestion() {
        let expected = "there is no type \"integr\"\n  a text, b integr\n            ^^^^^^ did you mean integer?";
        assert_eq!(parse("a text, b integr").unwrap_err().to_string(), expected);
    }

    #[test]
    fn wrong_definitions_say_what_is_wrong() {
        for (attributes, expected) in [
            ("a", "has no type"),
            ("a int,", "is missing"),
            ("a int, a text", "two attributes"),
            ("a int b text", "commas separate"),
            ("a:int", "double quotes"),
            ("\"a int", "closing quote"),
            ("a varchar(0)", "from 1 to"),
            ("a int(4)", "takes no length"),
        ] {
            let error = parse(attributes).unwrap_err().to_string();
            assert!(error.contains(expected), "{attributes}: {error}");
        }
        assert!(EventType::parse("T", "orderId int", &["orderid"]).unwrap_err().to_string().contains("mean orderId?"));
        assert!(EventType::parse("a\nb", "", &[]).is_err());
    }

    #[test]
    fn a_databases_definition_survives_json() {
        let definition = json!({"name": "Sales.Order lines", "key": ["a\nb"], "attributes": [
            {"name": "a\nb", "type": "\"My schema\".qty", "base": "int"},
            {"name": "moods", "type": "mood[]", "base": "enum"},
            {"name": "flag", "type": "\"char\""},
        ]});
        let parsed: EventType = serde_json::from_value(definition.clone()).unwrap();
        assert_eq!(serde_json::to_value(&parsed).unwrap(), definition);
        assert_eq!(parsed.attributes()[1].sql_type, SqlType { scalar: Scalar::Enum, array: true });
    }

    #[test]
    fn a_version_may_add_and_widen_but_not_drop_or_narrow() {
        let earlier = parse("a int, b varchar(5), c numeric(5,2), d point").unwrap();
        parse("z date, d point, a bigint, b text, c numeric(7,3)").unwrap().check_replaces(&earlier).unwrap();
        let error =
            parse("a smallint, c numeric(5,3), d inet").unwrap().check_replaces(&earlier).unwrap_err().to_string();
        for part in ["\"a\" from int to smallint", "drops \"b\"", "\"c\" from", "\"d\" from point to inet"] {
            assert!(error.contains(part), "{error}");
        }
    }
}
