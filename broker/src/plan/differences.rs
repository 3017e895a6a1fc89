//! How two definitions differ, member by member. The value of a secret is never told.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

/// A longer value is not shown.
const SHOWN_BYTES: usize = 100;
/// The members that are secrets, or hold them. A URL may have one in any of its parts.
const SECRET: [&str; 3] = ["url", "secret", "headers"];

/// One line for each member that differs.
pub(crate) fn differences<T: Serialize>(old: &T, new: &T) -> Vec<String> {
    let json = |definition: &T| serde_json::to_value(definition).expect("a definition is plain data");
    let mut lines = Vec::new();
    compare(&[], &json(old), &json(new), &mut lines);
    lines
}

fn compare(path: &[&str], old: &Value, new: &Value, lines: &mut Vec<String>) {
    if old.is_object() || new.is_object() {
        let names = [old, new].into_iter().filter_map(Value::as_object).flat_map(|members| members.keys());
        for name in BTreeSet::from_iter(names) {
            compare(&[path, &[name.as_str()]].concat(), &old[name], &new[name], lines);
        }
    } else if old != new {
        let (member, shown) = (path.join("."), [old, new].map(Value::to_string));
        let is_hidden =
            path.iter().any(|name| SECRET.contains(name)) || shown.iter().any(|one| one.len() > SHOWN_BYTES);
        lines.push(match (old, new, shown) {
            (_, Value::Null, _) => format!("{member} is removed"),
            (Value::Null, ..) if is_hidden => format!("{member} is added"),
            _ if is_hidden => format!("{member} changes"),
            (Value::Null, _, [_, new]) => format!("{member} is added: {new}"),
            (.., [old, new]) => format!("{member}: {old} -> {new}"),
        });
    }
}
