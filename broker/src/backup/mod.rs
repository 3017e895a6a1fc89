//! Backups: one stream with a broker's store and logs as they were at one instant, taken while it works.
//!
//! A restored folder is thus what a crash at that instant would have left, and the broker recovers it in the same way.
//! The stream is made of the journal's entries, and the code that rebuilds from a journal restores it.

mod format;
mod restore;
mod take;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidings_model::{SourceName, Timestamp};

pub use self::restore::{check_backup, restore_backup};
pub(crate) use self::take::take;

/// What a backup holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Backup {
    /// The broker's name.
    pub name: SourceName,
    /// Everything that the broker had acknowledged by then, and still kept, is in it.
    pub taken: Timestamp,
    /// The events in its logs.
    pub events: u64,
    /// The events between those that the broker had lost, or could not read for damage.
    pub missing: u64,
}

/// What a backup shares with the rest of its broker.
#[derive(Default)]
pub(crate) struct Backups {
    /// Held to remove old events, and by a backup, which must find all that was there at its instant.
    pub(crate) trimming: Mutex<()>,
    running: Mutex<()>,
}
