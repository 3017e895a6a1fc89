//! Framing: a message as JSON, so that it can grow, and events as records, so that they are not encoded again.
//!
//! ```text
//! length of the rest u32 | CRC-32 of the rest u32 | id u64 | message length u32 | message | payload
//! ```

use bytes::{Buf, BufMut, Bytes, BytesMut};
use serde::{Serialize, de::DeserializeOwned};

use super::MAX_FRAME_BYTES;

const PREFIX_BYTES: usize = 8;

/// A message and the records that go with it.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame<M> {
    /// The request that the frame belongs to.
    pub id: u64,
    /// What it says.
    pub message: M,
    /// Its records, if it has any.
    pub payload: Bytes,
}

/// Bytes that are not a frame. The connection cannot go on after them.
#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    /// Its length is past the limit.
    #[error("a frame of {0} bytes is past the limit of {MAX_FRAME_BYTES}")]
    TooLarge(usize),
    /// It was changed on the way.
    #[error("a frame fails its checksum")]
    Checksum,
    /// Its parts do not fit its length.
    #[error("a frame is shorter than its parts")]
    Short,
    /// Its message is not one of the protocol's.
    #[error("a frame's message is malformed: {0}")]
    Message(#[from] serde_json::Error),
}

impl<M> Frame<M> {
    /// A frame without records.
    pub fn new(id: u64, message: M) -> Self {
        Self { id, message, payload: Bytes::new() }
    }
}

impl<M: Serialize> Frame<M> {
    /// Appends to `out` all of the frame but its payload, which the caller sends next.
    pub fn encode_head(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.put_bytes(0, PREFIX_BYTES);
        out.put_u64_le(self.id);
        out.put_u32_le(0);
        let message_at = out.len();
        serde_json::to_writer(&mut *out, &self.message).expect("messages have only text keys");
        let message_bytes = (out.len() - message_at) as u32;
        out[message_at - 4..message_at].copy_from_slice(&message_bytes.to_le_bytes());

        let (mut prefix, rest) = out[start..].split_at_mut(PREFIX_BYTES);
        let mut sum = crc32fast::Hasher::new();
        sum.update(rest);
        sum.update(&self.payload);
        prefix.put_u32_le(u32::try_from(rest.len() + self.payload.len()).unwrap_or(u32::MAX));
        prefix.put_u32_le(sum.finalize());
    }
}

impl<M: DeserializeOwned> Frame<M> {
    /// Takes a frame from the start of `input`, if all of it is there.
    pub fn decode(input: &mut BytesMut) -> Result<Option<Self>, FrameError> {
        let Some(mut prefix) = input.get(..PREFIX_BYTES) else { return Ok(None) };
        let (length, sum) = (prefix.get_u32_le() as usize, prefix.get_u32_le());
        if length > MAX_FRAME_BYTES {
            return Err(FrameError::TooLarge(length));
        }
        if input.len() < PREFIX_BYTES + length {
            // Growth follows what has arrived, so that a claimed length alone costs little.
            input.reserve((PREFIX_BYTES + length - input.len()).min(input.len().max(512 << 10)));
            return Ok(None);
        }
        input.advance(PREFIX_BYTES);
        let mut rest = input.split_to(length).freeze();
        if crc32fast::hash(&rest) != sum {
            return Err(FrameError::Checksum);
        }
        let id = rest.try_get_u64_le().map_err(|_| FrameError::Short)?;
        let message_bytes = rest.try_get_u32_le().map_err(|_| FrameError::Short)? as usize;
        let message = serde_json::from_slice(rest.get(..message_bytes).ok_or(FrameError::Short)?)?;
        Ok(Some(Self { id, message, payload: rest.slice(message_bytes..) }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded() -> (Frame<String>, Vec<u8>) {
        let frame = Frame { id: 9, message: "hello".to_owned(), payload: Bytes::from_static(b"records") };
        let mut bytes = Vec::new();
        frame.encode_head(&mut bytes);
        bytes.extend_from_slice(&frame.payload);
        (frame, bytes)
    }

    #[test]
    fn frames_are_read_however_their_bytes_arrive() {
        let (frame, bytes) = encoded();
        let mut input = BytesMut::new();
        let mut read = Vec::new();
        for byte in bytes.repeat(2) {
            input.put_u8(byte);
            read.extend(Frame::<String>::decode(&mut input).unwrap());
        }
        assert_eq!(read, [frame.clone(), frame]);
    }

    #[test]
    fn no_flipped_bit_yields_a_frame() {
        let bytes = encoded().1;
        for bit in 0..bytes.len() * 8 {
            let mut input = BytesMut::from(&bytes[..]);
            input[bit / 8] ^= 1 << (bit % 8);
            assert!(!matches!(Frame::<String>::decode(&mut input), Ok(Some(_))), "bit {bit}");
        }
    }
}
