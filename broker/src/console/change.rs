//! A change to the store of rules, as one SQL statement. What the editor runs is what it shows for a migration.
//!
//! Names of arguments and columns come from the lists here. Whatever a user wrote is in a literal.

use serde::Deserialize;
use serde_json::{Map, Value};

/// Arguments or columns by name: text, Booleans, whole numbers or lists of text. Null and empty mean the default.
type Values = Map<String, Value>;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Change {
    NotifyWhen(Values),
    Watch(Values),
    /// Sets the columns that are given, and the sources of the types that are.
    UpdateRule {
        name: String,
        set: Values,
        #[serde(default)]
        sources: Values,
    },
    DropRule(String),
    CreateType(Values),
    UpdateType {
        name: String,
        set: Values,
    },
    DropType(String),
}

const NOTIFY_WHEN: &[&str] = &[
    "name",
    "type",
    "relation",
    "event",
    "condition",
    "source",
    "key",
    "extends",
    "publishes",
    "snapshot",
    "retracts",
];
const WATCH: &[&str] = &["relation", "type", "columns", "old", "key", "extends", "publishes"];
const RULE: &[&str] = &["relation", "event", "condition"];
/// What both shortcuts and a rule's row have besides.
const OPTIONS: &[&str] = &["enabled", "priority", "active_during", "action", "action_timing", "on_error", "on_replica"];
const TYPE: &[&str] = &["name", "attributes", "key", "extends", "publishes", "snapshot"];

impl Change {
    /// The rule or type that it is about.
    pub(super) fn subject(&self) -> &str {
        match self {
            Self::NotifyWhen(values) | Self::Watch(values) | Self::CreateType(values) => {
                let mut names = ["name", "type", "relation"].into_iter().filter_map(|name| values.get(name)?.as_str());
                names.find(|name| !name.is_empty()).unwrap_or_default()
            }
            Self::UpdateRule { name, .. } | Self::UpdateType { name, .. } => name,
            Self::DropRule(name) | Self::DropType(name) => name,
        }
    }

    pub(super) fn is_of_a_type(&self) -> bool {
        matches!(self, Self::CreateType(_) | Self::UpdateType { .. } | Self::DropType(_))
    }

    pub(super) fn sql(&self) -> Result<String, String> {
        let subject = literal(self.subject());
        let sql = match self {
            Self::NotifyWhen(values) => call("notify_when", values, NOTIFY_WHEN)?,
            Self::Watch(values) => call("watch", values, WATCH)?,
            Self::UpdateRule { set, sources, .. } => {
                // One statement, since the rule is compiled at its end and must agree with its sources then.
                let mut sql = String::new();
                for (place, (type_name, source)) in sources.iter().enumerate() {
                    sql += &format!(
                        "{} source_{} AS (\n  UPDATE tidings.rule_notifications SET source = {}\n  \
                         WHERE rule = {subject} AND type = {})",
                        if place == 0 { "WITH" } else { "," },
                        place + 1,
                        literal(source.as_str().ok_or("a source must be text")?),
                        literal(type_name),
                    );
                }
                let set = assignments(set, &[RULE, OPTIONS].concat())?;
                format!("{sql}\nUPDATE tidings.rules SET{set}\nWHERE name = {subject};").trim_start().into()
            }
            Self::DropRule(_) => format!("SELECT tidings.drop_rule({subject});"),
            Self::CreateType(values) => {
                let given = rendered(values, TYPE)?.into_iter().filter_map(|(name, value)| Some((name, value?)));
                let (names, values): (Vec<_>, Vec<_>) = given.unzip();
                if !names.starts_with(&["name", "attributes"]) {
                    return Err("a type needs a name and attributes".into());
                }
                format!(
                    "INSERT INTO tidings.notification_types ({})\nVALUES ({});",
                    names.join(", "),
                    values.join(", ")
                )
            }
            Self::UpdateType { set, .. } => {
                format!(
                    "UPDATE tidings.notification_types SET{}\nWHERE name = {subject};",
                    assignments(set, &TYPE[1..])?
                )
            }
            Self::DropType(_) => format!("DELETE FROM tidings.notification_types WHERE name = {subject};"),
        };
        if sql.contains('\0') { Err("PostgreSQL takes no text with the character U+0000".into()) } else { Ok(sql) }
    }
}

fn call(function: &str, values: &Values, known: &[&'static str]) -> Result<String, String> {
    let values = rendered(values, &[known, OPTIONS].concat())?.into_iter();
    let arguments: Vec<_> = values.filter_map(|(name, value)| Some(format!("\n  {name} => {}", value?))).collect();
    Ok(format!("SELECT tidings.{function}({});", arguments.join(",")))
}

fn assignments(values: &Values, known: &[&'static str]) -> Result<String, String> {
    let assign = |(name, value): (_, Option<String>)| format!("\n  {name} = {}", value.as_deref().unwrap_or("DEFAULT"));
    let assignments: Vec<_> = rendered(values, known)?.into_iter().map(assign).collect();
    if assignments.is_empty() { Err("there is nothing to set".into()) } else { Ok(assignments.join(",")) }
}

/// The values that are given, in the order of `known`, each as SQL unless it is the default.
fn rendered(values: &Values, known: &[&'static str]) -> Result<Vec<(&'static str, Option<String>)>, String> {
    if let Some(unknown) = values.keys().find(|name| !known.contains(&name.as_str())) {
        return Err(format!("unknown member {unknown:?}; it may have {}", known.join(", ")));
    }
    let render = |name: &'static str, value: &Value| {
        let wrong = || format!("{name} must be text, a Boolean, a whole number or a list of text");
        let sql = match value {
            Value::Null => None,
            Value::String(text) => (!text.trim().is_empty()).then(|| literal(text)),
            Value::Bool(truth) => Some(truth.to_string()),
            Value::Number(number) => Some(number.as_i64().ok_or_else(wrong)?.to_string()),
            Value::Array(items) => {
                let items: Option<Vec<_>> = items.iter().map(|item| item.as_str().map(literal)).collect();
                let items = items.ok_or_else(wrong)?;
                (!items.is_empty()).then(|| format!("ARRAY[{}]", items.join(", ")))
            }
            Value::Object(_) => return Err(wrong()),
        };
        Ok((name, sql))
    };
    known.iter().filter_map(|&name| Some(render(name, values.get(name)?))).collect()
}

/// Dollar quotes keep SQL inside SQL readable, and mean the same whatever `standard_conforming_strings` is.
fn literal(text: &str) -> String {
    if !text.contains(['\'', '\\']) {
        return format!("'{text}'");
    }
    // A tag with a longer run of its letter than the text has cannot occur in it, or across its end.
    let run = text.split(|c| c != 'q').map(str::len).max().unwrap_or_default();
    let tag = if text.contains('$') { "q".repeat(run + 1) } else { String::new() };
    format!("${tag}${text}${tag}$")
}
