//! Virtual time. It passes only when the simulation says so.

use std::time::{Duration, Instant};

use tidings_model::Timestamp;

/// The time of day at which every run begins.
const BEGINNING: Timestamp = Timestamp::from_micros(1_700_000_000_000_000);

#[derive(Clone, Copy)]
pub(crate) struct Clock {
    pub now: Instant,
    origin: Instant,
}

impl Clock {
    pub(crate) fn new() -> Self {
        let origin = Instant::now();
        Self { now: origin, origin }
    }

    pub(crate) fn elapsed(self) -> Duration {
        self.now - self.origin
    }

    pub(crate) fn time_of_day(self) -> Timestamp {
        BEGINNING.plus(self.elapsed())
    }
}

pub(crate) const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub(crate) const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}
