//! Tokens and PEM files as people save them. Errors name the file, and never quote it.

use std::{fs::File, io::Read, path::Path};

use rustls::pki_types::{CertificateDer, pem::PemObject};

const MAX_BYTES: usize = 4 << 20;

/// A small file's text in UTF-8 or UTF-16, with plain line ends and without indentation or byte order marks.
pub fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot read {}: {error}", path.display()))? > MAX_BYTES {
        return Err(format!("{} is larger than {} MiB", path.display(), MAX_BYTES >> 20));
    }
    let wide = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes.as_slice() {
        [0xff, 0xfe, ..] => wide(u16::from_le_bytes),
        [0xfe, 0xff, ..] => wide(u16::from_be_bytes),
        _ => String::from_utf8_lossy(&bytes).into_owned(),
    };
    // Files that are joined may each have a mark, or lack a last line end.
    let text = text.replace("----------BEGIN", "-----\n-----BEGIN");
    let lines = text.split(['\r', '\n', '\u{feff}']).map(str::trim).filter(|line| !line.is_empty());
    Ok(lines.flat_map(|line| [line, "\n"]).collect())
}

/// The certificates of a PEM file, of which there is at least one.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let (text, file) = (read_text(path)?, path.display());
    let mut certificates = Vec::new();
    for certificate in CertificateDer::pem_slice_iter(text.as_bytes()) {
        let number = certificates.len() + 1;
        certificates.push(certificate.map_err(|_| format!("PEM section {number} of {file} is damaged or cut short"))?);
    }
    if certificates.is_empty() {
        return Err(format!("{file} holds no PEM certificate, which begins with -----BEGIN CERTIFICATE-----"));
    }
    Ok(certificates)
}
