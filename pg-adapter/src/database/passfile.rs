//! Looks a password up in a password file. Nothing is kept, so a changed password is used at the next connection.

use std::path::Path;

use super::files;

/// The password of the first line that matches a host, port, database and user, or why there is none.
pub(crate) fn find(path: &Path, wanted: [&str; 4]) -> Result<Vec<u8>, String> {
    let bytes = files::read_secret(path, 0)?.ok_or_else(|| format!("there is no file {}", path.display()))?;
    let found = files::lines(&bytes).filter(|line| !line.starts_with(b"#")).find_map(|line| password(line, wanted));
    found
        .filter(|password| !password.is_empty())
        .ok_or_else(|| format!("{} has no password for {}", path.display(), wanted.join(":").escape_debug()))
}

fn password(mut line: &[u8], wanted: [&str; 4]) -> Option<Vec<u8>> {
    for wanted in wanted {
        let (value, rest) = field(line);
        if !line.starts_with(b"*:") && value != wanted.as_bytes() {
            return None;
        }
        line = rest?;
    }
    Some(field(line).0)
}

/// The first field without its escapes, and what follows its colon if it has one.
fn field(line: &[u8]) -> (Vec<u8>, Option<&[u8]>) {
    let (mut value, mut bytes) = (Vec::new(), line.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b':' => return (value, Some(bytes.as_slice())),
            b'\\' => value.push(*bytes.next().unwrap_or(byte)),
            _ => value.push(*byte),
        }
    }
    (value, None)
}
