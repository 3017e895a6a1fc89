//! The file with a network's secret.

use std::{fs::File, io::Read, path::Path};

use anyhow::anyhow;
use tidings_model::Secret;

use crate::Failure;

const BYTES: (usize, usize) = (32, 4096);

/// A byte order mark and the white space around the secret are no part of it.
pub fn read(path: &Path) -> Result<Secret, Failure> {
    let ((least, most), mut text) = (BYTES, String::new());
    let advice = "make one with `openssl rand -hex 32`";
    let refuse = |cause: String| Failure::bad_input(anyhow!("the secret in {} {cause}; {advice}", path.display()));
    let read = File::open(path).and_then(|file| file.take(2 * most as u64).read_to_string(&mut text));
    read.map_err(|error| refuse(format!("cannot be read: {error}")))?;
    let secret = text.trim_start_matches('\u{feff}').trim();
    if !(least..=most).contains(&secret.len()) {
        return Err(refuse(format!("must have from {least} to {most} bytes")));
    }
    Ok(secret.into())
}
