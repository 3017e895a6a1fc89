//! The frames of a backup.

#[allow(dead_code)]
#[path = "../../../broker/src/backup/format.rs"]
mod format;

use bytes::Bytes;

use self::format::{MANIFEST, Manifest, Reader, Writer, document};
use crate::{
    Error,
    input::{flipped, parts},
};

/// Frames read as they were written, and a backup that is changed, cut or made longer is refused.
pub fn backup(input: &[u8]) {
    assert!(read(input, input.len()).is_err() || input.is_empty());

    let frames = parts(input).filter_map(<[u8]>::split_first);
    let frames: Vec<_> = frames.map(|(kind, body)| (*kind, Bytes::copy_from_slice(body))).collect();
    let Some(first) = frames.first() else { return };
    drop(document::<Manifest>(MANIFEST, first.clone()));
    let (mut writer, mut bytes) = (Writer::default(), Vec::new());
    for (kind, body) in &frames {
        bytes.extend_from_slice(&writer.header(*kind, body));
        bytes.extend_from_slice(body);
    }
    assert_eq!(read(&bytes, frames.len()).unwrap(), frames);
    for wrong in [&flipped(&bytes), &bytes[..bytes.len() - 1], &[&bytes, input].concat()] {
        assert!(read(wrong, frames.len()).is_err());
    }
}

fn read(mut bytes: &[u8], count: usize) -> Result<Vec<(u8, Bytes)>, Error> {
    let mut reader = Reader::open(&mut bytes)?;
    let frames = (0..count).map(|_| reader.frame()).collect::<Result<_, _>>()?;
    reader.end().map(|()| frames)
}
