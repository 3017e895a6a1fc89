//! Finds the secrets that a file refers to. White space around one is no part of it, and no message has one.

use std::{fs::File, io::Read, path::Path};

use tidings_model::input::read_text;

const MAX_BYTES: u64 = 64 << 10;

pub fn from_variable(name: &str) -> Result<String, String> {
    // What does not look like a variable's name may be the secret itself, written in its place.
    let is_name = name.len() <= 64 && name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
    let what = if is_name { format!("the variable {name}") } else { "the variable that it names".into() };
    let value = std::env::var_os(name).ok_or_else(|| format!("{what} is not set"))?;
    trimmed(value.to_str().ok_or_else(|| format!("{what} is not UTF-8"))?, &what)
}

pub fn from_file(path: &Path) -> Result<String, String> {
    let (what, mut bytes) = (format!("the file {path:?}"), Vec::new());
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot read {what}: {error}"))? as u64 > MAX_BYTES {
        return Err(format!("{what} is longer than {} KiB", MAX_BYTES >> 10));
    }
    trimmed(&read_text(&mut &bytes[..]).map_err(|_| format!("{what} is not text"))?, &what)
}

fn trimmed(text: &str, what: &str) -> Result<String, String> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(String::from).ok_or_else(|| format!("{what} is empty"))
}
