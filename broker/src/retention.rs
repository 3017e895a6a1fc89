//! The broker's housekeeping: events go when they are too old or the logs too large, and so do idempotency keys.
//! New events get the summaries by which a replay skips them, and are folded into the latest state.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tidings_model::{Refusal, Timestamp};

use crate::{
    Config, delivery, holds, latest,
    log::{Log, Tip, forget_expired_keys},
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

/// A segment that is past its age.
struct Expired {
    log: Arc<Log>,
    end: Tip,
    bytes: u64,
    is_needed: bool,
}

/// The size at which a segment ends. Removal is by segment, so several must fit a size limit.
pub(crate) fn segment_bytes(config: &Config) -> u64 {
    let held = Some(config.hold_bytes).filter(|limit| *limit > 0);
    config.retain_bytes.into_iter().chain(held).min().map_or(u64::MAX, |limit| limit / 8).clamp(64 << 10, 64 << 20)
}

/// Runs until the broker stops or can no longer write.
pub(crate) async fn run(node: Arc<Node>, config: Config) {
    let appended = |node: &Node| node.sources.logs().iter().fold(0, |sum, log| log.tip().sequence.wrapping_add(sum));
    for round in 1.. {
        let before = appended(&node);
        if node.stopping.run_until_cancelled(tokio::time::sleep(ROUND)).await.is_none() {
            return;
        }
        let Config { retain, retain_bytes, hold_bytes, .. } = config;
        let Some(expired) = node.stopping.run_until_cancelled(expired(&node, retain)).await else { return };
        let tidy = blocking(&node, move |node| {
            if let Some(_no_backup) = node.backups.trimming.try_lock() {
                trim_by_age(node, retain, expired, hold_bytes)?;
                retain_bytes.map_or(Ok(()), |limit| trim_by_size(node, limit))?;
            }
            let logs = node.sources.logs();
            logs.iter().try_for_each(|log| log.checkpoint_keys(KEYS_IN_MEMORY))?;
            let busy = appended(node).wrapping_sub(before) > BUSY_EVENTS;
            let deadline = Instant::now() + if busy { SUMMARISING.1 } else { SUMMARISING.0 };
            // The logs take turns to be first.
            let (later, first) = logs.split_at(round as usize % logs.len().max(1));
            first.iter().chain(later).for_each(|log| delivery::summarise(&node.catalog, log, deadline));
            if !busy {
                latest::catch_up(node, round % ROUNDS_A_SWEEP == 0, Instant::now() + SUMMARISING.0);
            }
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

/// The segments that are older than `retain`, oldest first.
async fn expired(node: &Node, retain: Duration) -> Vec<Expired> {
    let (mut expired, limit) = (Vec::new(), Timestamp::now().minus(retain));
    for source in node.sources.all() {
        let ended = |log: &Arc<Log>| log.segments_before(limit).into_iter().map(|end| (log.clone(), end)).collect();
        let segments: Vec<_> = source.line.iter().flat_map(|stretch| -> Vec<_> { ended(&stretch.log) }).collect();
        let needs = if segments.is_empty() { continue } else { holds::needs(node, &source.current().source).await };
        expired.extend(segments.into_iter().map(|(log, (end, bytes))| {
            let is_needed = needs.iter().any(|need| need.reaches(&source, log.position(end.sequence), end.time));
            Expired { log, end, bytes, is_needed }
        }));
    }
    expired.sort_by_key(|segment| segment.end.time);
    expired
}

/// An event that no reader needs goes between one and one and a quarter times `retain` after it was appended.
fn trim_by_age(node: &Node, retain: Duration, expired: Vec<Expired>, hold_bytes: u64) -> Result<(), Refusal> {
    let mut held: u64 = expired.iter().filter(|segment| segment.is_needed).map(|segment| segment.bytes).sum();
    for Expired { log, end, bytes, is_needed } in expired {
        if is_needed && held <= hold_bytes {
            continue;
        }
        if is_needed {
            let (source, last) = (&log.source, end.sequence);
            tracing::warn!(
                "events of source {source} up to {last} go though they are needed, for --hold-size is reached"
            );
            held -= bytes;
        }
        while log.oldest() < end.sequence && latest::retire_oldest_segment(node, &log)?.is_some() {}
    }
    let begun = Timestamp::now().minus(retain / 4);
    node.sources.logs().iter().try_for_each(|log| log.seal_if_begun_before(begun))
}

fn trim_by_size(node: &Node, limit: u64) -> Result<(), Refusal> {
    let logs = node.sources.logs();
    let mut bytes: u64 = logs.iter().map(|log| log.bytes()).sum();
    while bytes > limit {
        let aged = logs.iter().filter_map(|log| Some((log.oldest_segment_time()?, log)));
        let Some((_, oldest)) = aged.min_by_key(|(time, _)| *time) else { break };
        let Some(freed) = latest::retire_oldest_segment(node, oldest)? else { break };
        bytes = bytes.saturating_sub(freed);
    }
    Ok(())
}
