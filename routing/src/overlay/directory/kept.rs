//! The other brokers' values that a rendezvous keeps across its own restart.
//!
//! Owners that are alive register theirs again. Those of an owner that is down would be gone once its rendezvous had
//! all restarted, and with them the knowledge that its sources exist.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Directory, Key, ROUND, message::Entry};

/// An age is noted in steps of this many seconds, so that ageing alone seldom changes what is kept.
const AGE_STEP: u64 = 600;

/// One value of another broker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kept {
    key: Key,
    entry: Entry,
    orphaned_seconds: u64,
}

impl PartialEq for Kept {
    fn eq(&self, other: &Self) -> bool {
        (&self.key, &self.entry.owner, self.entry.revision, self.orphaned_seconds)
            == (&other.key, &other.entry.owner, other.entry.revision, other.orphaned_seconds)
    }
}

impl Directory {
    pub(in crate::overlay) fn kept(&self) -> Vec<Kept> {
        let keep = |(key, entry): (&Key, &Entry)| {
            let orphaned_seconds = self.shelves.get(key, &entry.owner)?.1.as_secs() / AGE_STEP * AGE_STEP;
            Some(Kept { key: key.clone(), entry: entry.clone(), orphaned_seconds })
        };
        self.shelves.entries().filter(|(_, entry)| entry.owner != self.name).filter_map(keep).collect()
    }

    pub(in crate::overlay) fn restore(&mut self, now: Instant, kept: &[Kept]) {
        for Kept { key, entry, orphaned_seconds } in kept.iter().filter(|kept| kept.entry.owner != self.name).cloned() {
            self.shelves.put(key, entry, Duration::from_secs(orphaned_seconds), &mut self.post);
            self.round_at.get_or_insert(now + ROUND);
        }
    }
}
