//! The journal's messages, and the entries in them.

#[path = "../../../broker/src/journal/entry.rs"]
mod entry;
#[allow(dead_code)]
#[path = "../../../broker/src/journal/message.rs"]
mod message;

use bytes::Bytes;

use self::{
    entry::Entry,
    message::{Reader, Unreadable},
};
use crate::input::{flipped, parts, sealed};

/// A reader never goes back, takes no message twice, and is not moved by a damaged one.
pub fn messages(input: &[u8]) {
    let mut reader = Reader::default();
    for body in parts(input).map(sealed).map(Bytes::from) {
        let before = reader.progress;
        assert_eq!(reader.take(&flipped(&body).into()), Err(Unreadable::Damaged));
        assert!(reader.progress == before);
        let Ok(heard) = reader.take(&body) else { continue };
        assert!(reader.progress.term >= before.term);
        assert!(heard.bundle.is_none_or(|bundle| bundle.len() < input.len()));
        // A writer confirms only what it has sent, and sends fewer than 2^64 messages.
        let [number, confirmed] = [32, 40].map(|at| u64::from_le_bytes(*body[at..].first_chunk().unwrap()));
        if confirmed <= number && number < u64::MAX {
            assert!(reader.progress.term > before.term || reader.progress.next >= before.next);
            assert_eq!(reader.take(&body), Ok(Default::default()));
        }
    }
}

pub fn entries(mut bundle: Bytes) {
    while let Some(entry) = Entry::decode(&mut bundle) {
        let written = Bytes::from(entry.encode());
        assert_eq!(Entry::decode(&mut written.clone()).unwrap().encode(), written);
        assert!(Entry::decode(&mut written.slice(..written.len() - 1)).is_none());
    }
}
