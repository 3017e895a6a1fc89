//! Letting go of a log's oldest events, a whole segment at a time. All of it blocks.

use std::{fs, io};

use tidings_model::{Refusal, Timestamp};

use super::Log;

impl Log {
    /// Ends the segment being written if it has an event from before `time`, so that it can expire.
    pub(crate) fn seal_if_begun_before(&self, time: Timestamp) -> Result<(), Refusal> {
        if self.active().first_time().is_none_or(|first| first >= time) {
            return Ok(());
        }
        self.change(
            |writer| if self.tip().sequence > self.active().after { self.roll(writer, self.tip()) } else { Ok(()) },
        )
    }

    /// When the last event of the oldest segment was appended, at the latest. None if the log has no event.
    pub(crate) fn oldest_segment_time(&self) -> Option<Timestamp> {
        let (segments, tip) = (self.segments.read(), self.tip());
        let stamped = segments[1..].iter().find_map(|later| later.stamp);
        (segments[0].after < tip.sequence).then(|| stamped.unwrap_or(tip).time)
    }

    /// Removes the oldest segment, and gives its size.
    pub(crate) fn remove_oldest_segment(&self) -> Result<u64, Refusal> {
        let mut bytes = 0;
        self.change(|writer| {
            if self.segments.read().len() == 1 && self.tip().sequence > self.oldest() {
                self.roll(writer, self.tip())?;
            }
            Ok(())
        })?;
        let oldest = {
            let mut segments = self.segments.write();
            (segments.len() > 1).then(|| segments.remove(0))
        };
        if let Some(oldest) = oldest {
            bytes = oldest.bytes();
            match fs::remove_file(&oldest.path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    tracing::error!("cannot remove {}: {error}", oldest.path.display());
                }
                _ => {}
            }
        }
        Ok(bytes)
    }

    /// Gives back the descriptors and indexes that are opened or built again on demand.
    pub(crate) fn release(&self) {
        self.writer.lock().close();
        let segments = self.segments.read().clone();
        segments[..segments.len() - 1].iter().for_each(|sealed| sealed.drop_index());
    }
}
