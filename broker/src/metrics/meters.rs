//! What is counted as it happens, since the broker started. Everything else is read when the metrics are asked for.

use std::time::Instant;

use prometheus_client::metrics::{
    counter::Counter,
    histogram::{Histogram, exponential_buckets},
};
use tidings_model::{GapCause, Notice, RefusalCode};

/// The label of each kind of refusal. The last stands for the rest.
pub(super) const CODES: [(RefusalCode, &str); 8] = [
    (RefusalCode::Invalid, "invalid"),
    (RefusalCode::Unauthorized, "unauthorized"),
    (RefusalCode::Forbidden, "forbidden"),
    (RefusalCode::NotFound, "not_found"),
    (RefusalCode::Conflict, "conflict"),
    (RefusalCode::TooLarge, "too_large"),
    (RefusalCode::Unavailable, "unavailable"),
    (RefusalCode::Other, "other"),
];
pub(super) const CAUSES: [(GapCause, &str); 3] =
    [(GapCause::Expired, "expired"), (GapCause::Damaged, "damaged"), (GapCause::Lost, "lost")];

/// One broker's counters: `node.disk.meters`.
#[derive(Default)]
pub(crate) struct Meters {
    /// What the logs have synced.
    pub(crate) appended: Flow,
    /// What subscribers, workers and sinks were given.
    pub(crate) delivered: Flow,
    pub(crate) log_syncs: Timings,
    /// Reads of a log that met bytes which fail their checksum.
    pub(crate) damaged_reads: Counter,
    pub(crate) refused_http: Refusals,
    pub(crate) refused_native: Refusals,
    pub(super) gaps: [Counter; CAUSES.len()],
    pub(super) forks: Counter,
}

#[derive(Default)]
pub(crate) struct Flow {
    pub(crate) events: Counter,
    pub(crate) bytes: Counter,
}

#[derive(Default)]
pub(crate) struct Refusals(pub(super) [Counter; CODES.len()]);

/// How long something took, from 0.1 ms to 6.5 s.
pub(crate) struct Timings(pub(super) Histogram);

impl Meters {
    /// A subscriber or a durable subscription has been told this.
    pub(crate) fn told(&self, notice: &Notice) {
        match notice {
            Notice::Gap(gap) => self.gaps[place(&CAUSES, &gap.cause)].inc(),
            Notice::Fork { .. } => self.forks.inc(),
            _ => 0,
        };
    }
}

impl Flow {
    pub(crate) fn add(&self, events: u64, bytes: usize) {
        self.events.inc_by(events);
        self.bytes.inc_by(bytes as u64);
    }
}

impl Refusals {
    pub(crate) fn add(&self, code: RefusalCode) {
        self.0[place(&CODES, &code)].inc();
    }
}

impl Timings {
    pub(crate) fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.0.observe(start.elapsed().as_secs_f64());
        result
    }
}

impl Default for Timings {
    fn default() -> Self {
        Self(Histogram::new(exponential_buckets(0.0001, 2.0, 17)))
    }
}

fn place<T: PartialEq>(labels: &[(T, &str)], wanted: &T) -> usize {
    labels.iter().position(|(one, _)| one == wanted).unwrap_or(labels.len() - 1)
}
