//! Turns a fuzzer's bytes into what parsers take.

use std::io::Write;

use tempfile::NamedTempFile;

const DIVIDER: u8 = 0xff;

/// The pieces between dividers.
pub fn parts(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.split(|byte| *byte == DIVIDER)
}

/// The first pieces as text, which is empty for those that are missing, and all that follows them.
pub fn texts<const N: usize>(input: &[u8]) -> Option<([&str; N], &[u8])> {
    let (mut parts, mut texts) = (input.splitn(N + 1, |byte| *byte == DIVIDER), [""; N]);
    for text in &mut texts {
        *text = str::from_utf8(parts.next().unwrap_or_default()).ok()?;
    }
    Some((texts, parts.next().unwrap_or_default()))
}

/// A copy with one bit flipped. The bytes choose which, so that a finding repeats.
pub fn flipped(bytes: &[u8]) -> Vec<u8> {
    let bit = bytes.iter().fold(0_usize, |sum, byte| sum.wrapping_mul(31).wrapping_add(usize::from(*byte)));
    let mut copy = bytes.to_vec();
    copy[bit / 8 % bytes.len()] ^= 1 << (bit % 8);
    copy
}

/// The bytes, and then their CRC-32.
pub fn sealed(bytes: &[u8]) -> Vec<u8> {
    [bytes, &crc32fast::hash(bytes).to_le_bytes()].concat()
}

/// A file that only its owner can read.
pub fn file(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

/// The text as Windows saves it, unless it has some of that already.
pub fn from_windows(text: &str) -> Option<String> {
    (!text.contains(['\r', '\u{feff}'])).then(|| format!("\u{feff}{}", text.replace('\n', "\r\n")))
}
