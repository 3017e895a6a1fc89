//! Whether the disk can still be trusted. After one failed write or sync it is not, until the broker starts again:
//! the kernel may have dropped the pages, so a second sync that succeeds would prove nothing.

use std::fmt;

use tidings_model::{Refusal, RefusalCode};
use tokio::sync::watch;

/// Clones share their state.
#[derive(Clone, Default)]
pub(crate) struct Health(watch::Sender<Option<String>>);

impl Health {
    /// Stops all further writes, and gives the answer for the one that failed.
    pub(crate) fn fail(&self, what: impl fmt::Display, cause: impl fmt::Display) -> Refusal {
        self.stop(format!("the broker accepts no more writes, because it could not write {what}: {cause}"))
    }

    /// Like [`Self::fail`], for any reason.
    pub(crate) fn stop(&self, failure: String) -> Refusal {
        self.0.send_if_modified(|first| first.is_none() && first.replace(failure.clone()).is_none());
        Refusal::new(RefusalCode::Unavailable, failure)
    }

    pub(crate) fn check(&self) -> Result<(), Refusal> {
        self.0.borrow().as_ref().map_or(Ok(()), |failure| Err(Refusal::new(RefusalCode::Unavailable, failure)))
    }

    /// Waits for the first failure.
    pub(crate) async fn failed(&self) -> Refusal {
        let mut changes = self.0.subscribe();
        loop {
            if let Err(failure) = self.check() {
                return failure;
            }
            // The sender is `self`, so the channel stays open.
            let _ = changes.changed().await;
        }
    }
}
