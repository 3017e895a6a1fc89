//! The frames of the native protocol, and of the one between brokers.

use bytes::BytesMut;
use serde::{Serialize, de::DeserializeOwned};
use tidings_model::wire::{Frame, FrameError, Request, Response};
use tidings_routing::overlay::Message;

use crate::input::{flipped, parts};

/// A frame that is read is written as one that reads the same, however it arrives, and a changed one is refused.
pub fn frames(input: &[u8]) {
    match input {
        [b'q', rest @ ..] => frame::<Request>(&body(rest)),
        [b'a', rest @ ..] => frame::<Response>(&body(rest)),
        [b'p', rest @ ..] => frame::<Option<Message>>(&body(rest)),
        [b'b', body @ ..] => frame::<Request>(body),
        [b's', stream @ ..] => {
            let mut input = BytesMut::from(stream);
            while let Ok(Some(_)) = Frame::<Request>::decode(&mut input) {}
            assert!(input.capacity() < stream.len() + (2 << 20), "a claimed length is given memory");
        }
        _ => {}
    }
}

/// What follows the checksum in a frame with this message and payload.
fn body(input: &[u8]) -> Vec<u8> {
    let [message, payload] = [0, 1].map(|place| parts(input).nth(place).unwrap_or_default());
    [&9_u64.to_le_bytes()[..], &(message.len() as u32).to_le_bytes(), message, payload].concat()
}

fn frame<M: Serialize + DeserializeOwned>(body: &[u8]) {
    let bytes = [&(body.len() as u32).to_le_bytes()[..], &crc32fast::hash(body).to_le_bytes(), body].concat();
    let read = |bytes: &[u8]| Frame::<M>::decode(&mut bytes.into());
    let first = match read(&bytes) {
        Ok(frame) => encoded(&frame.expect("all of it is there")),
        Err(error) => return assert!(matches!(error, FrameError::Short | FrameError::Message(_)), "{error}"),
    };
    assert!(!matches!(read(&flipped(&bytes)), Ok(Some(_))));
    assert!(matches!(read(&bytes[..bytes.len() - 1]), Ok(None)));
    let second = encoded(&read(&first).unwrap().unwrap());
    assert!(first == second, "{} is read as {}", first.escape_ascii(), second.escape_ascii());
}

fn encoded<M: Serialize>(frame: &Frame<M>) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame.encode_head(&mut bytes);
    bytes.extend_from_slice(&frame.payload);
    bytes
}
