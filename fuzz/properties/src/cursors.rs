//! Cursors, and the other short texts that name a place or a time.

use std::{
    fmt::{Debug, Display},
    str::FromStr,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use tidings_model::{Cursor, Incarnation, SourceName, Span, Start, Timestamp, Until, durable::Ack};

use crate::input::{flipped, sealed};

/// What is read prints as text that reads the same, and a changed cursor is refused.
pub fn cursors(input: &[u8]) {
    match input {
        [b'c', bytes @ ..] => cursor(&sealed(bytes)),
        [b't', text @ ..] => {
            let Ok(text) = str::from_utf8(text) else { return };
            round_trip::<Start>(text);
            round_trip::<Until>(text);
            round_trip::<Timestamp>(text);
            round_trip::<Span>(text);
            round_trip::<Ack>(text);
            round_trip::<Incarnation>(text);
            round_trip::<SourceName>(text);
        }
        _ => {}
    }
}

fn cursor(bytes: &[u8]) {
    assert!(URL_SAFE_NO_PAD.encode(flipped(bytes)).parse::<Cursor>().is_err());
    let Some(cursor) = round_trip::<Cursor>(&URL_SAFE_NO_PAD.encode(bytes)) else { return };
    let mut moved = cursor.clone();
    for source in cursor.sources() {
        let position = cursor.position(source).unwrap();
        moved.advance(source, position, cursor.seen(source));
        assert_eq!(moved.position(source), Some(position));
    }
    assert_eq!(moved.to_string().parse().ok(), Some(moved));
}

fn round_trip<T: FromStr + Display + Debug + PartialEq>(text: &str) -> Option<T> {
    let read: T = text.parse().ok()?;
    assert_eq!(read.to_string().parse::<T>().ok().as_ref(), Some(&read));
    Some(read)
}
