//! The request to stop, as SIGINT or SIGTERM.

use tokio::signal::unix::{SignalKind, signal};

/// Completes on the first SIGINT or SIGTERM. Signals are caught from this call on, not from the first poll, so call it
/// before saying that the command is ready.
pub fn shutdown_signal() -> impl Future<Output = ()> + Send + 'static {
    let catch = |kind| signal(kind).expect("the runtime can catch SIGINT and SIGTERM");
    let (mut interrupt, mut terminate) = (catch(SignalKind::interrupt()), catch(SignalKind::terminate()));
    async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
