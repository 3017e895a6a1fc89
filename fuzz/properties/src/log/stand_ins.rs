//! As much of the broker as its code for reading a log names.

use std::sync::Arc;

use parking_lot::RwLock;
use tidings_model::Tip;

use super::segment::Segment;

/// There are none, so every read goes by its segment's index.
pub(super) mod summaries {
    use super::Segment;

    pub(crate) enum Run {}

    impl Segment {
        pub(in crate::log) fn run_offset(&self, _after: u64) -> Option<u64> {
            None
        }
    }
}

pub(super) struct Log {
    pub(super) segments: RwLock<Vec<Arc<Segment>>>,
    pub(super) start: u64,
    pub(super) disk: Disk,
    tip: Tip,
}

pub(super) struct Disk {
    pub(super) meters: Meters,
}

pub(super) struct Meters {
    pub(super) damaged_reads: Counter,
}

pub(super) struct Counter;

impl Log {
    pub(super) fn new((segments, tip): (Vec<Arc<Segment>>, Tip)) -> Self {
        Self {
            segments: RwLock::new(segments),
            start: 0,
            disk: Disk { meters: Meters { damaged_reads: Counter } },
            tip,
        }
    }

    pub(super) fn tip(&self) -> Tip {
        self.tip
    }

    pub(super) fn oldest(&self) -> u64 {
        self.segments.read()[0].after
    }
}

impl Counter {
    pub(super) fn inc(&self) {}
}
