//! The broker's housekeeping: events go when they are too old or the logs too large, and so do idempotency keys.
//! New events get the summaries by which a replay skips them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tidings_model::{Refusal, Timestamp};

use crate::{
    Config, delivery,
    log::forget_expired_keys,
    node::{Node, blocking},
};

const ROUND: Duration = Duration::from_secs(1);
/// What need not be done every round is done once in this many.
const ROUNDS_A_SWEEP: u64 = 60;
/// A log moves its idempotency keys to the store when it has more than this in memory.
const KEYS_IN_MEMORY: usize = 1024;
/// How long a round may spend on summaries while the broker is quiet, and while it is busy.
const SUMMARISING: (Duration, Duration) = (Duration::from_millis(500), Duration::from_millis(20));
/// The broker is busy if the logs have grown by more events than this in a round.
const BUSY_EVENTS: u64 = 5000;

/// The size at which a segment ends. Removal is by segment, so several must fit a size limit.
pub(crate) fn segment_bytes(config: &Config) -> u64 {
    config.retain_bytes.map_or(u64::MAX, |limit| limit / 8).clamp(64 << 10, 64 << 20)
}

/// Runs until the broker stops or can no longer write.
pub(crate) async fn run(node: Arc<Node>, config: Config) {
    let appended = |node: &Node| node.sources.logs().iter().fold(0, |sum, log| log.tip().sequence.wrapping_add(sum));
    for round in 1.. {
        let before = appended(&node);
        if node.stopping.run_until_cancelled(tokio::time::sleep(ROUND)).await.is_none() {
            return;
        }
        let Config { retain, retain_bytes, .. } = config;
        let tidy = blocking(&node, move |node| {
            trim_by_age(node, retain)?;
            retain_bytes.map_or(Ok(()), |limit| trim_by_size(node, limit))?;
            let logs = node.sources.logs();
            logs.iter().try_for_each(|log| log.checkpoint_keys(KEYS_IN_MEMORY))?;
            let busy = appended(node).wrapping_sub(before) > BUSY_EVENTS;
            let deadline = Instant::now() + if busy { SUMMARISING.1 } else { SUMMARISING.0 };
            // The logs take turns to be first.
            let (later, first) = logs.split_at(round as usize % logs.len().max(1));
            first.iter().chain(later).for_each(|log| delivery::summarise(&node.catalog, log, deadline));
            if round % ROUNDS_A_SWEEP == 0 {
                logs.iter().for_each(|log| log.release());
                forget_expired_keys(&node.disk.store, Timestamp::now())?;
            }
            Ok::<(), Refusal>(())
        });
        if let Err(failure) = tidy.await {
            tracing::error!("old events are no longer removed: {failure}");
            return;
        }
    }
}

/// An event goes between one and one and a quarter times `retain` after it was appended.
fn trim_by_age(node: &Node, retain: Duration) -> Result<(), Refusal> {
    let now = Timestamp::now();
    for log in node.sources.logs() {
        log.seal_if_begun_before(now.minus(retain / 4))?;
        while log.oldest_segment_time().is_some_and(|time| time < now.minus(retain)) {
            log.remove_oldest_segment()?;
        }
    }
    Ok(())
}

fn trim_by_size(node: &Node, limit: u64) -> Result<(), Refusal> {
    let logs = node.sources.logs();
    let mut bytes: u64 = logs.iter().map(|log| log.bytes()).sum();
    while bytes > limit {
        let aged = logs.iter().filter_map(|log| Some((log.oldest_segment_time()?, log)));
        let Some((_, oldest)) = aged.min_by_key(|(time, _)| *time) else { break };
        bytes = bytes.saturating_sub(oldest.remove_oldest_segment()?);
    }
    Ok(())
}
