//! Standard output, which carries data and nothing else.

use std::io::Write;

use serde::Serialize;

use crate::Failure;

/// Writes `bytes`, and returns once the system has them.
pub fn print(bytes: &[u8]) -> Result<(), Failure> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(Failure::output)
}

/// Writes `value` as one JSON document.
pub fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    print((serde_json::to_string_pretty(value)? + "\n").as_bytes())
}

/// `1 event` or `2 events`.
pub fn events(count: u64) -> String {
    format!("{count} event{}", if count == 1 { "" } else { "s" })
}
