//! What a subscription remembers so that a trace can tell why it is past an event. A cursor alone cannot: an event behind
//! it may have been delivered, left out by an earlier filter, lost in a gap or discarded. Nothing is kept of a delivery.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tidings_model::{Cursor, Gap, GapCause, Incarnation, Position, Timestamp};

use super::queue::Checkpoint;

const MAX_FILTERS: usize = 8;
const MAX_LOSSES: usize = 1000;

/// All since it was made or last moved.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Past {
    /// None for a subscription that is older than this record.
    pub(super) start: Option<(Beginning, Cursor)>,
    /// Oldest first, each with how far the subscription had come when it was replaced.
    pub(super) filters: Vec<(EarlierFilter, Checkpoint)>,
    losses: Vec<Lost>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Beginning {
    pub(crate) time: Timestamp,
    /// By a seek, rather than by being made.
    pub(crate) moved: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct EarlierFilter {
    pub(crate) text: Option<String>,
    pub(crate) replaced: Timestamp,
    /// It stands for several, whose texts are no longer kept.
    pub(crate) forgotten: bool,
}

/// Why events that are behind a subscription were not delivered.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Loss {
    Skipped(GapCause),
    Discarded,
    /// Some of a range were skipped or discarded, and which is no longer kept.
    Blurred,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Lost {
    incarnation: Incarnation,
    first: u64,
    last: u64,
    loss: Loss,
}

impl Past {
    pub(super) fn at(cursor: Cursor, moved: bool) -> Self {
        Self { start: Some((Beginning { time: Timestamp::now(), moved }, cursor)), ..Self::default() }
    }

    /// Whether something that happened at `time` came before its last seek.
    pub(super) fn is_superseded(&self, time: Timestamp) -> bool {
        self.start.as_ref().is_some_and(|(beginning, _)| beginning.moved && time < beginning.time)
    }

    pub(super) fn replace_filter(&mut self, text: Option<String>, reached: Checkpoint) {
        self.filters.push((EarlierFilter { text, replaced: Timestamp::now(), forgotten: false }, reached));
        if self.filters.len() > MAX_FILTERS + 1 {
            self.filters.remove(0);
            (self.filters[0].0.text, self.filters[0].0.forgotten) = (None, true);
        }
    }

    pub(super) fn skip(&mut self, &Gap { incarnation, first, last, cause, .. }: &Gap) {
        let last = last.unwrap_or(Position::MAX_SEQUENCE);
        self.losses.push(Lost { incarnation, first, last, loss: Loss::Skipped(cause) });
        self.blur();
    }

    pub(super) fn discard(&mut self, positions: impl IntoIterator<Item = Position>) {
        for Position { incarnation, sequence } in positions {
            match self.losses.last_mut() {
                Some(run) if (run.incarnation, run.last + 1, run.loss) == (incarnation, sequence, Loss::Discarded) => {
                    run.last = sequence;
                }
                _ => self.losses.push(Lost { incarnation, first: sequence, last: sequence, loss: Loss::Discarded }),
            }
        }
        self.blur();
    }

    /// The losses that meet a range, cut to it, oldest first.
    pub(super) fn losses(&self, of: Incarnation, first: u64, last: u64) -> impl Iterator<Item = (u64, u64, Loss)> {
        let met = self.losses.iter().filter(move |one| one.incarnation == of && one.first <= last && first <= one.last);
        met.map(move |one| (one.first.max(first), one.last.min(last), one.loss))
    }

    /// Keeps the record small: its older part becomes one range for each incarnation.
    fn blur(&mut self) {
        if self.losses.len() <= MAX_LOSSES {
            return;
        }
        let mut hulls = BTreeMap::<_, Lost>::new();
        for one in self.losses.drain(..self.losses.len() - MAX_LOSSES / 2) {
            let hull = hulls.entry(one.incarnation).or_insert(Lost { loss: Loss::Blurred, ..one });
            (hull.first, hull.last) = (hull.first.min(one.first), hull.last.max(one.last));
        }
        self.losses.splice(..0, hulls.into_values());
    }
}
