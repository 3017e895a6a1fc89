//! Reads the small files that configure a connection. Errors name the file, and never quote it.

use std::{
    fs::{self, File},
    io::{ErrorKind, Read},
    os::unix::fs::MetadataExt,
    path::Path,
};

const MAX_BYTES: u64 = 16 << 20;

/// A file's bytes without a byte order mark, or nothing if there is no such file.
pub(crate) fn read(path: &Path) -> Result<Option<Vec<u8>>, String> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
        Ok(length) if length as u64 > MAX_BYTES => Err(format!("{} is larger than 16 MiB", path.display())),
        Ok(_) if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") => {
            Err(format!("{} is in UTF-16; save it as UTF-8", path.display()))
        }
        Ok(_) => Ok(Some(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes).to_vec())),
    }
}

/// Like [`read`], for a file that others must have no access to. If root owns it, `root_may_grant` are the permission
/// bits that it may have nonetheless.
pub(crate) fn read_secret(path: &Path, root_may_grant: u32) -> Result<Option<Vec<u8>>, String> {
    if let Ok(metadata) = fs::metadata(path) {
        if !metadata.is_file() {
            return Err(format!("{} is not a plain file", path.display()));
        }
        if metadata.mode() & 0o077 & !(if metadata.uid() == 0 { root_may_grant } else { 0 }) != 0 {
            return Err(format!(
                "{} is not used, because others have access to it; run chmod 600 on it",
                path.display()
            ));
        }
    }
    read(path)
}

/// The lines, whichever system's line ends they have.
pub(crate) fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let end = if bytes.contains(&b'\n') { b'\n' } else { b'\r' };
    bytes.split(move |byte| *byte == end).map(|mut line| {
        while let Some(shorter) = line.strip_suffix(b"\r") {
            line = shorter;
        }
        line
    })
}
