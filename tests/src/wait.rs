//! Waits on conditions. Each has a deadline, and names the line that waited when it passes.

use std::panic::Location;
use std::time::{Duration, Instant};

/// How long any one wait lasts before the test fails. It catches hangs; it is no measure of speed.
pub const PATIENCE: Duration = Duration::from_secs(90);

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Repeats `check` until it is true: `eventually("the type exists", async || …).await`.
#[track_caller]
pub fn eventually(what: &str, mut check: impl AsyncFnMut() -> bool) -> impl Future<Output = ()> {
    in_time(what, async move {
        while !check().await {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    })
}

/// Like [`eventually`], on a thread that may block.
#[track_caller]
pub fn eventually_blocking(what: &str, check: impl FnMut() -> bool) {
    wait(PATIENCE, what, check);
}

/// The same, for what may have to wait until RabbitMQ has started. That takes minutes if others want the processor.
#[track_caller]
pub fn at_length(what: &str, check: impl FnMut() -> bool) {
    wait(4 * PATIENCE, what, check);
}

/// Awaits a future that must not hang: `in_time("an event arrives", events.next()).await`.
#[track_caller]
pub fn in_time<F: IntoFuture>(what: &str, future: F) -> impl Future<Output = F::Output> {
    let caller = Location::caller();
    async move {
        let outcome = tokio::time::timeout(PATIENCE, future).await;
        outcome.unwrap_or_else(|_| panic!("{caller}: waited {PATIENCE:?} in vain until {what}"))
    }
}

#[track_caller]
fn wait(limit: Duration, what: &str, mut check: impl FnMut() -> bool) {
    let deadline = Instant::now() + limit;
    while !check() {
        assert!(Instant::now() < deadline, "waited {limit:?} in vain until {what}");
        std::thread::sleep(POLL_INTERVAL);
    }
}
