//! How a subscription is doing. Its queue has read only a little ahead of its workers, so the rest is counted in the logs.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use tidings_model::{
    Notice, OnGap, Refusal, SourceName, Start, Timestamp, Until,
    durable::{Command, Definition, Info, State, Status},
    record,
    wire::Subscribe,
};
use tokio::time::timeout;

use super::{keeper, kept::Kept, request};
use crate::{access::Screened, delivery::Step, node::Node, owned};

const COUNTING: Duration = Duration::from_secs(1);
/// Metrics are read often, so they count for less long. They also give up on a subscription that waits for a sync.
const SCRAPING: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(3));

/// What the metrics tell of a subscription.
pub(crate) struct Figures {
    pub(crate) status: Status,
    pub(crate) delivered: u64,
    pub(crate) retried: u64,
}

/// This broker's subscriptions, each with its figures if it gave them in time.
pub(crate) async fn figures(node: &Arc<Node>) -> Vec<(SourceName, Option<Figures>)> {
    let names: Vec<_> = node.durables.keepers.read().keys().cloned().collect();
    let one = |name: SourceName| async move {
        let measured = timeout(SCRAPING.1, measure(node, &name, SCRAPING.0)).await;
        (name, measured.ok().and_then(Result::ok).map(|(_, figures)| figures))
    };
    join_all(names.into_iter().map(one)).await
}

pub(super) async fn describe(node: &Arc<Node>, name: &SourceName) -> Result<Box<Info>, Refusal> {
    let (measured, clashes) = tokio::join!(measure(node, name, COUNTING), owned::rivals::<Command>(node, name));
    let ((definition, figures), mut info) = (measured?, Info::new(name, node.folder.name.clone()));
    (info.clashes, info.definition, info.status) = (clashes, Some(definition), figures.status);
    Ok(Box::new(info))
}

async fn measure(node: &Arc<Node>, name: &SourceName, counting: Duration) -> Result<(Definition, Figures), Refusal> {
    let look = |kept: &mut Kept| {
        // A long backlog of few keys reaches the limit too, and nothing is wrong while it is being worked off.
        let is_moving = kept.awaits_workers() && kept.queue.ready() as u64 + kept.queue.leased() > 0;
        let (mut status, stopped) = (Status::default(), kept.stopped().filter(|_| !is_moving));
        // Other keys wait meanwhile, and their idle workers cannot tell why.
        let full = kept.stopped().map(|why| format!("it reads no further until there is room: {why}"));
        status.state = match stopped {
            Some(_) => State::Stopped,
            None if kept.settings.paused || kept.push.outage.is_some() => State::Paused,
            None => State::Active,
        };
        status.last_error = stopped.or_else(|| kept.push.outage.clone()).or(full).or_else(|| kept.last_error.clone());
        (status.pending, status.in_flight) = (kept.queue.len() as u64, kept.queue.leased());
        status.dead = kept.rows.lock().dead.0 as u64;
        let unread = (kept.queue.frontier(), kept.queue.checkpoint().done.clone());
        let attempts = (kept.pulls.delivered, kept.pulls.retried);
        (kept.settings.definition.hidden(), status, kept.queue.oldest(), unread, attempts, kept.settings.sight())
    };
    let (definition, mut status, mut oldest, (frontier, done), (delivered, retried), sight) =
        keeper(node, name)?.run(look).await?;
    let request =
        Subscribe { until: Some(Until::Now), on_gap: OnGap::Skip, ..request(&definition, Start::Cursor(frontier)) };
    let count = async {
        let (mut unread, mut is_whole) = (Screened::open(node, request, sight).await.ok()?, true);
        while let Some(step) = unread.next().await {
            match step {
                Step::Range(range, records) => {
                    let events = record::records(&records).flatten().map(|(record, _)| record);
                    for event in events.filter(|event| !event.fault && !done.contains(range.position(event.sequence))) {
                        status.pending += 1;
                        oldest = Some(oldest.map_or(event.time, |oldest| oldest.min(event.time)));
                    }
                }
                Step::Notice(notice) => is_whole &= !notice.is_fatal() && !matches!(notice, Notice::Unavailable { .. }),
            }
        }
        Some(is_whole)
    };
    let counted = timeout(counting, count).await;
    status.pending_exact = counted == Ok(Some(true));
    status.lag_seconds = oldest.map_or(0, |oldest| Timestamp::now().since(oldest).as_millis()) as f64 / 1e3;
    Ok((definition, Figures { status, delivered, retried }))
}
