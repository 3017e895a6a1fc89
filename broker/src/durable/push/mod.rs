//! Sends a subscription's events to its sink.
//!
//! One [`driver`] runs at a time, for a *term*. When that ends, what it had leased is taken back, and the keeper hears
//! nothing more from it.

mod driver;
mod judge;

use std::{sync::Arc, time::Instant};

use tidings_bridge::Outlet;
use tidings_model::{
    EventType, Refusal, RefusalCode,
    durable::{Ack, Backoff, Definition, Sink},
    suggest,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::driver::Driver;
use super::{Verdict, keeper::Keeper, kept::Kept};
use crate::node::Node;

/// What a keeper knows of its sink.
#[derive(Default)]
pub(super) struct Push {
    /// What the driver was started with, and the end of its term.
    running: Option<((Sink, Backoff), DropGuard)>,
    /// Why the sink takes no events.
    pub(super) outage: Option<String>,
    /// The driver is replaced at the end of this turn.
    pub(super) restart: bool,
}

/// Checks a definition's sink, and puts back the secrets of the `old` one that a listing has hidden.
pub(super) async fn prepare(
    node: &Arc<Node>,
    definition: &mut Definition,
    old: Option<&Definition>,
) -> Result<(), Refusal> {
    let invalid = |detail| Refusal::new(RefusalCode::Invalid, detail);
    let Definition { sink: Some(sink), type_name, .. } = definition else { return Ok(()) };
    sink.reveal(old.and_then(|old| old.sink.as_ref())).map_err(invalid)?;
    let listing = node.listings.fresh(node, type_name).await;
    check(sink, type_name, &listing.versions).map_err(invalid)
}

/// Checks a sink's settings. A type that is still awaited has no versions to check them against.
pub(super) fn check(sink: &Sink, type_name: &str, versions: &[EventType]) -> Result<(), String> {
    let outlet = Outlet::new(sink)?;
    let known = || versions.iter().flat_map(|version| version.attributes()).map(|one| one.name());
    let unknown = outlet.attributes().into_iter().find(|name| !versions.is_empty() && known().all(|one| one != *name));
    unknown.map_or(Ok(()), |name| {
        let hint = suggest(name, known()).map(|right| format!("; did you mean {right}?")).unwrap_or_default();
        Err(format!("routing_key: type {type_name} has no attribute {name:?}{hint}"))
    })
}

impl Kept {
    /// Starts, replaces or ends the driver, as the settings have it.
    pub(super) fn tend_sink(&mut self) {
        let Definition { sink, backoff, .. } = &self.settings.definition;
        let wanted = sink.as_ref().map(|sink| (sink, backoff));
        let running = self.push.running.as_ref().map(|((sink, backoff), _)| (sink, backoff));
        let restart = std::mem::take(&mut self.push.restart);
        if wanted == running && !(restart && wanted.is_some()) {
            return;
        }
        self.push = Push::default();
        self.queue.recall();
        let taken = format!("subscription {:?} has a sink, which gets its events", &*self.name);
        self.pulls.refuse(&Refusal::new(RefusalCode::Conflict, taken));
        let (Some(sink), Ok(keeper)) = (sink.clone(), super::keeper(&self.node, &self.name)) else { return };
        let (term, outlet) = (self.node.stopping.child_token(), Outlet::new(&sink));
        self.push.running = Some(((sink, backoff.clone()), term.clone().drop_guard()));
        let driver = match outlet {
            Ok(outlet) => Driver::new(keeper.clone(), term.clone(), outlet, backoff.clone()),
            Err(flaw) => return self.push.outage = Some(flaw),
        };
        self.node.tasks.spawn(term.clone().run_until_cancelled_owned(async move {
            if let Err(failure) = driver.run().await {
                let outage = format!("sending has stopped until the subscription is resumed: {failure}");
                let _ = keeper.report(term, Vec::new(), Some(outage)).await;
            }
        }));
    }
}

impl Keeper {
    /// Ends some of the sink's attempts, and tells whether it is down.
    async fn report(
        &self,
        term: CancellationToken,
        verdicts: Vec<(Ack, Verdict)>,
        outage: Option<String>,
    ) -> Result<(), Refusal> {
        self.run(move |kept| {
            if term.is_cancelled() {
                return;
            }
            let now = Instant::now();
            for (ack, verdict) in verdicts {
                kept.queue.settle(ack, &verdict, &kept.settings.definition, now);
                kept.dirty |= !matches!(verdict, Verdict::Untried);
                if let Verdict::Failed { reason, .. } = verdict {
                    kept.last_error = Some(reason);
                }
            }
            match (&kept.push.outage, &outage) {
                (None, Some(why)) => tracing::warn!("subscription {:?} is paused: {why}", &*kept.name),
                (Some(_), None) => tracing::info!("subscription {:?} has resumed", &*kept.name),
                _ => {}
            }
            kept.push.outage = outage;
        })
        .await
    }
}
