//! The frames that wait for one link. Adding one never waits; past the bound it is dropped.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use bytes::Bytes;
use serde::Serialize;
use tidings_model::wire::{Frame, MAX_FRAME_BYTES};
use tokio::sync::mpsc;

/// A large frame is taken while less than this is waiting.
const MAX_BYTES: usize = 32 << 20;
/// Small frames, which keep sessions and calls going, have this much room beyond what large ones can fill.
const RESERVE_BYTES: usize = MAX_FRAME_BYTES + (4 << 20);
const SMALL_BYTES: usize = 4 << 10;
/// What a frame costs beside its bytes.
const OVERHEAD_BYTES: usize = 128;

/// A frame that is ready for the socket. Its payload is shared, not copied.
pub(super) struct Encoded {
    pub(super) head: Vec<u8>,
    pub(super) payload: Bytes,
}

pub(super) struct Outbox {
    frames: mpsc::UnboundedSender<Encoded>,
    bytes: Arc<AtomicUsize>,
}

/// The link's end of an [`Outbox`].
pub(super) struct Outgoing {
    frames: mpsc::UnboundedReceiver<Encoded>,
    bytes: Arc<AtomicUsize>,
}

pub(super) fn outbox() -> (Outbox, Outgoing) {
    let ((sender, receiver), bytes) = (mpsc::unbounded_channel(), Arc::<AtomicUsize>::default());
    (Outbox { frames: sender, bytes: bytes.clone() }, Outgoing { frames: receiver, bytes })
}

impl Encoded {
    pub(super) fn new(message: impl Serialize, payload: Bytes) -> Self {
        let (frame, mut head) = (Frame { id: 0, message, payload }, Vec::with_capacity(256));
        frame.encode_head(&mut head);
        Self { head, payload: frame.payload }
    }

    fn cost(&self) -> usize {
        self.head.len() + self.payload.len() + OVERHEAD_BYTES
    }
}

impl Outbox {
    /// Gives whether the frame was taken.
    pub(super) fn push(&self, frame: Encoded) -> bool {
        let bound = if frame.cost() <= SMALL_BYTES { MAX_BYTES + RESERVE_BYTES } else { MAX_BYTES };
        if frame.cost() > MAX_FRAME_BYTES || self.bytes.load(Ordering::Relaxed) >= bound {
            return false;
        }
        self.bytes.fetch_add(frame.cost(), Ordering::Relaxed);
        self.frames.send(frame).is_ok()
    }
}

impl Outgoing {
    /// None once the outbox is dropped and all its frames are taken.
    pub(super) async fn next(&mut self) -> Option<Encoded> {
        let frame = self.frames.recv().await?;
        self.bytes.fetch_sub(frame.cost(), Ordering::Relaxed);
        Some(frame)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_full_outbox_drops_bulk_but_takes_small_frames_and_recovers() {
        let (outbox, mut outgoing) = outbox();
        let bulk = || Encoded::new("events", Bytes::from(vec![0; 8 << 20]));
        assert_eq!((0..6).filter(|_| outbox.push(bulk())).count(), 4);
        assert!(outbox.push(Encoded::new("hold", Bytes::new())));
        outgoing.next().await.unwrap();
        assert!(outbox.push(bulk()));
    }
}
