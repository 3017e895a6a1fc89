//! Standard output, which carries data and nothing else.

use std::{io::Write, time::Duration};

use serde::Serialize;
use tidings_model::Span;

use crate::{Failure, table::Table};

/// Whether data is printed for people or for programs.
#[derive(clap::Args, Clone, Copy)]
pub struct OutputArgs {
    /// Print JSON
    #[arg(long, global = true, env = "TIDINGS_JSON", value_parser = clap::builder::BoolishValueParser::new())]
    pub json: bool,
}

impl OutputArgs {
    /// Writes `value` as JSON, or else its `text`.
    pub fn print(self, value: &impl Serialize, text: impl FnOnce() -> Vec<u8>) -> Result<(), Failure> {
        if self.json { print_json(value) } else { print(&text()) }
    }

    /// Writes `info` as JSON, or else a line for each member that has a value, under its name in JSON.
    pub fn print_members(self, info: &impl Serialize) -> Result<(), Failure> {
        if self.json {
            return print_json(info);
        }
        let members: serde_json::Map<_, _> = serde_json::from_value(serde_json::to_value(info)?)?;
        let members = members.into_iter().filter(|(_, value)| !value.is_null());
        let rows = members.map(|(name, value)| [name, value.as_str().map_or_else(|| value.to_string(), Into::into)]);
        print(&Table::whole(["MEMBER", "VALUE"], rows))
    }
}

/// Writes `bytes`, and returns once the system has them.
pub fn print(bytes: &[u8]) -> Result<(), Failure> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(Failure::output)
}

/// Writes `value` as one JSON document.
pub fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    print((serde_json::to_string_pretty(value)? + "\n").as_bytes())
}

/// A lag in whole seconds, such as `1m 5s`.
pub fn lag(seconds: f64) -> String {
    Span(Duration::from_secs(seconds as u64)).to_string()
}

/// `1 event` or `2 events`.
pub fn events(count: u64) -> String {
    format!("{count} event{}", if count == 1 { "" } else { "s" })
}
