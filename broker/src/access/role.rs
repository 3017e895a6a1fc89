//! A role as an administrator writes it, which is also how it is stored, and the claims in its filters.

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use tidings_model::{
    SourceName,
    filter::{Filter, query::words},
};

use super::token::{Claims, claim};

/// Stands for every type, source or subscription.
pub(super) const ANY: &str = "*";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Role {
    pub(super) advertise: Vec<String>,
    pub(super) publish: Vec<Outlet>,
    pub(super) subscribe: Vec<Grant>,
    /// Durable subscriptions of others, on which it may work.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) subscriptions: Vec<String>,
    pub(super) monitor: bool,
}

/// The right to publish a type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"an object such as {"type":"Order","source":"web"}"#)]
pub(super) struct Outlet {
    #[serde(rename = "type")]
    pub(super) type_name: String,
    /// With none, only without the name of a source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) source: Option<SourceName>,
}

/// The right to see some of a type and its subtypes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"an object such as {"type":"Order"}"#)]
pub(super) struct Grant {
    #[serde(rename = "type")]
    pub(super) type_name: String,
    #[serde(default, rename = "where", deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub(super) rows: Option<String>,
    #[serde(default, deserialize_with = "not_null", skip_serializing_if = "Option::is_none")]
    pub(super) attributes: Option<Vec<String>>,
}

impl Role {
    pub(crate) const MEMBERS: [&str; 5] = ["advertise", "publish", "subscribe", "subscriptions", "monitor"];
}

impl Grant {
    /// Whether it hides nothing of the type of this name.
    pub(super) fn is_all_of(&self, type_name: &str) -> bool {
        names(&self.type_name, type_name) && self.rows.is_none() && self.attributes.is_none()
    }

    pub(super) fn shows(&self, attribute: &str) -> bool {
        self.attributes.as_ref().is_none_or(|shown| shown.iter().any(|name| name == attribute))
    }

    /// The grant of a token with these claims. Lacking one that its filter uses, it has no rows.
    pub(super) fn for_claims(self, claims: &Claims) -> Self {
        let bind = |rows: String| replace_claims(&rows, |name, as_set| constant(claim(claims, name)?, as_set));
        Self { rows: self.rows.map(|rows| bind(rows).unwrap_or_else(|| "false".into())), ..self }
    }

    /// Its filter with NULL for each claim, by which it can be checked.
    pub(super) fn pattern(&self) -> Option<Result<Filter, String>> {
        let text = replace_claims(self.rows.as_ref()?, |_, _| Some("NULL".into()))?;
        let left: Vec<_> = words(&text, 0).map(|place| &text[place]).collect();
        if left.windows(2).any(|pair| pair[0].eq_ignore_ascii_case("claim") && pair[1] == "(") {
            return Some(Err("claim takes one name in single quotes, as in claim('sub')".into()));
        }
        Some(Filter::parse(&text).map_err(|error| error.to_string()))
    }
}

/// Whether a name in a role stands for `name`.
pub(super) fn names(granted: &str, name: &str) -> bool {
    granted == ANY || granted == name
}

/// A null is likelier to be a variable that was not set than a wish to show everything.
fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    let refuse = || de::Error::custom("where and attributes cannot be null; leave one out to show everything");
    Option::deserialize(deserializer)?.map(Some).ok_or_else(refuse)
}

/// Puts a constant in the place of each `claim('name')`. The filter's own scanner finds them, so one inside text or a
/// comment stays, and a constant is never scanned again. `constant` is also told whether a list is asked for.
fn replace_claims(text: &str, constant: impl Fn(&str, bool) -> Option<String>) -> Option<String> {
    let (places, mut replaced, mut end) = (words(text, 0).collect::<Vec<_>>(), String::new(), 0);
    for (at, call) in places.windows(4).enumerate() {
        let [function, open, name, close] = [0, 1, 2, 3].map(|nth| &text[call[nth].clone()]);
        if function.eq_ignore_ascii_case("claim") && (open, close) == ("(", ")") && name.starts_with('\'') {
            let is = |back: usize, word: &str| at >= back && text[places[at - back].clone()].eq_ignore_ascii_case(word);
            let next = places.get(at + 4).map(|place| &text[place.clone()]);
            let as_set = is(1, "(") && ["any", "some", "all"].iter().any(|word| is(2, word))
                || ["@>", "<@", "&&"].iter().any(|&operator| is(1, operator) || next == Some(operator));
            let constant = constant(&name[1..name.len() - 1].replace("''", "'"), as_set)?;
            replaced.extend([&text[end..call[0].start], "(", &constant, ")"]);
            end = call[3].end;
        }
    }
    Some(replaced + &text[end..])
}

/// A claim as quoted text, which takes its type from what it meets, as a parameter does in SQL.
///
/// As a set, a single value is a list of one, which is how many providers write that. Its order does not count, so
/// that the same grant comes of every token with those values. A list is no single value: as text it would differ from
/// every other, and `<>` would select all rows.
fn constant(value: &Value, as_set: bool) -> Option<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let element = |value: &Value| format!("\"{}\"", text(value).replace('\\', "\\\\").replace('"', "\\\""));
    let text = match value {
        Value::Array(_) if !as_set => return None,
        Value::Array(list) => {
            let mut elements: Vec<_> = list.iter().filter(|one| !one.is_null()).map(element).collect();
            elements.sort();
            format!("{{{}}}", elements.join(","))
        }
        one if as_set => format!("{{{}}}", element(one)),
        other => text(other),
    };
    Some(format!("'{}'", text.replace('\'', "''")))
}
