//! Events from a source that numbers them itself, as a database does. One connection in the network writes such a
//! source at a time.
//!
//! Its events are committed already, so none is refused for what it contains: one that cannot be carried keeps its
//! position and becomes a fault.

use std::{
    collections::{HashMap, hash_map},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::de::IgnoredAny;
use tidings_model::{
    EventType, Mark, Position, Refusal, RefusalCode, SourceKind, SourceName, Timestamp, VersionId,
    record::{self, MAX_EVENT_BYTES, Record},
    wire::{Begin, CLAIM_LEASE, Claimed, Head, Offer},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    advertise,
    log::{Log, Pieces, Tip},
    node::{Node, blocking},
    promise::Promise,
    succession,
};

/// After this long on one request, it is the broker that keeps a claim alive, and its holder may be long dead.
const STALLED_AFTER: Duration = Duration::from_secs(1);

/// Who holds each source.
#[derive(Default)]
pub(crate) struct Claims(Mutex<HashMap<SourceName, Arc<Mutex<Holder>>>>);

/// One connection's hold on a source. Dropping it frees the source.
pub(crate) struct Claim {
    node: Arc<Node>,
    source: SourceName,
    holder: Arc<Mutex<Holder>>,
    log: Option<Arc<Log>>,
    promises: HashMap<VersionId, Promise>,
    tenure: Option<Tenure>,
}

/// This broker's time as the source's home.
struct Tenure {
    epoch: u64,
    since: Instant,
    /// Ends the claim when the source begins elsewhere.
    _guard: AbortOnDropHandle<()>,
}

#[derive(Clone, Copy, PartialEq)]
enum Holder {
    /// The broker is working on its requests, and cannot tell whether it is alive.
    BusySince(Instant),
    SilentSince(Instant),
    Gone,
}

impl Holder {
    fn is_alive(self) -> bool {
        matches!(self, Self::BusySince(_)) || matches!(self, Self::SilentSince(since) if since.elapsed() < CLAIM_LEASE)
    }
}

impl Claims {
    pub(crate) fn is_held(&self, source: &str) -> bool {
        self.0.lock().get(source).is_some_and(|holder| holder.lock().is_alive())
    }

    /// Whether its holder has been heard from within the lease. A broker that is stuck on a request must not keep the
    /// source from going elsewhere.
    pub(crate) fn is_in_lease(&self, source: &str) -> bool {
        let holder = self.0.lock().get(source).map(|holder| *holder.lock());
        matches!(holder, Some(Holder::BusySince(since) | Holder::SilentSince(since)) if since.elapsed() < CLAIM_LEASE)
    }

    fn take(&self, source: &SourceName) -> Result<Arc<Mutex<Holder>>, Refusal> {
        let mut claims = self.0.lock();
        if let Some(earlier) = claims.get(source) {
            let mut earlier = earlier.lock();
            if matches!(*earlier, Holder::BusySince(since) if since.elapsed() >= STALLED_AFTER) {
                let detail = format!("the broker is still working for the last adapter of source {source}");
                return Err(Refusal::new(RefusalCode::Unavailable, detail));
            }
            if earlier.is_alive() {
                return Err(Refusal::new(RefusalCode::Held, format!("source {source} already has a live adapter")));
            }
            *earlier = Holder::Gone;
        }
        let holder = Arc::new(Mutex::new(Holder::BusySince(Instant::now())));
        claims.insert(source.clone(), holder.clone());
        Ok(holder)
    }
}

impl Claim {
    /// Takes `source`, and tells what there is of it once all that an earlier holder sent is on disk.
    pub(crate) async fn take(node: &Arc<Node>, source: SourceName) -> Result<(Self, Claimed), Refusal> {
        let holder = node.claims.take(&source)?;
        let claim = Self { node: node.clone(), source, holder, log: None, promises: HashMap::new(), tenure: None };
        let mut claimed = succession::survey(node, &claim.source).await?;
        if let Some(source) = node.sources.get(&claim.source) {
            source.admit(SourceKind::Database)?;
            let Tip { sequence, mark, .. } = source.current().settle().await?;
            claimed.head = Some(Head { position: source.current().position(sequence), mark });
            claimed.epoch = claimed.epoch.max(source.epoch);
        }
        Ok((claim, claimed))
    }

    /// The holder has been heard from. Until [`Self::listen`], nobody can take the source from it.
    pub(crate) fn heard(&self) -> Result<(), Refusal> {
        let mut holder = self.holder.lock();
        if *holder == Holder::Gone {
            let detail = format!("this adapter was out of touch, and source {} has been claimed again", self.source);
            return Err(Refusal::new(RefusalCode::Unavailable, detail));
        }
        *holder = Holder::BusySince(Instant::now());
        Ok(())
    }

    /// The broker waits for the holder, whose silence counts from now.
    pub(crate) fn listen(&self) {
        let mut holder = self.holder.lock();
        if matches!(*holder, Holder::BusySince(_)) {
            *holder = Holder::SilentSince(Instant::now());
        }
    }

    /// Settles which log the appends go to, as [`Begin`] describes.
    pub(crate) async fn begin(&mut self, begin: Begin) -> Result<(), Refusal> {
        let Begin { after: Head { position, mark }, sealed, parent, numbered, epoch } = begin;
        if position.sequence.max(parent.map_or(0, |parent| parent.sequence)).max(epoch) > Position::MAX_SEQUENCE {
            return Err(Refusal::new(RefusalCode::Invalid, "a sequence number or epoch is out of range"));
        }
        let (node, name) = (&self.node, self.source.clone());
        // Readers take this time as proof that the events before are older. Appends never get an earlier one.
        let time = if position.sequence == 0 { Timestamp::EPOCH } else { sealed.min(Timestamp::now()) };
        let start = Tip { sequence: position.sequence, mark, time };
        let earlier = node.sources.get(&name);
        let tip = match &earlier {
            Some(source) => source.admit(SourceKind::Database).map(|()| source.current().settle())?.await?,
            None => start,
        };
        let (log, is_break) = match earlier.map(|source| source.current().clone()) {
            Some(log) if log.incarnation == position.incarnation => {
                let skips = start.sequence > tip.sequence;
                if skips {
                    tracing::info!("the log of source {name} skips events {} to {}", tip.sequence + 1, start.sequence);
                    let (skipping, start) = (log.clone(), Tip { time: time.max(tip.time), ..start });
                    blocking(node, move |_| skipping.skip_to(start)).await?;
                } else if (start.sequence, mark) != (tip.sequence, tip.mark) {
                    let detail =
                        format!("the broker has another history of source {name}, up to event {}", tip.sequence);
                    return Err(Refusal::new(RefusalCode::Forked, detail));
                }
                blocking(node, move |node| node.sources.raise_epoch(&name, epoch)).await?;
                (log, skips)
            }
            earlier => {
                let start = (position.incarnation, start);
                let source = blocking(node, move |node| node.sources.begin(&name, epoch, start, parent)).await?;
                if earlier.is_some() {
                    tracing::warn!("source {} goes on as incarnation {}", self.source, position.incarnation);
                }
                (source.current().clone(), earlier.is_some())
            }
        };
        log.set_numbered(numbered);
        if is_break {
            node.disk.feed.interrupt();
        }
        node.listings.source_changed(node, &self.source).await;
        self.log = Some(log);
        self.tenure = Some(Tenure { epoch, since: Instant::now(), _guard: self.guard(epoch) });
        Ok(())
    }

    fn guard(&self, epoch: u64) -> AbortOnDropHandle<()> {
        let (node, source, holder) = (self.node.clone(), self.source.clone(), self.holder.clone());
        AbortOnDropHandle::new(self.node.tasks.spawn(async move {
            let home = succession::moved(&node, &source, epoch).await;
            tracing::warn!("source {source} has moved to broker {home}");
            *holder.lock() = Holder::Gone;
        }))
    }

    pub(crate) async fn offer(&mut self, current: Vec<Offer>, retired: Vec<EventType>) -> Result<(), Refusal> {
        // A home that wakes may read old offers before it hears of its successor, and they would replace the newer.
        if let Some(tenure) = self.tenure.as_ref().filter(|tenure| tenure.since.elapsed() >= CLAIM_LEASE)
            && let Some(home) = succession::successor(&self.node, &self.source, tenure.epoch).await
        {
            let detail = format!("source {} has moved to broker {home}", self.source);
            return Err(Refusal::new(RefusalCode::Unavailable, detail));
        }
        self.promises.clear();
        advertise::replace_offers(&self.node, self.source.clone(), current, retired).await
    }

    /// Appends records, and gives the log and the sequence number to wait for.
    pub(crate) async fn append(
        &mut self,
        previous: Mark,
        mark: Mark,
        bytes: &[u8],
    ) -> Result<(Arc<Log>, u64), Refusal> {
        let invalid = |detail: &str| Refusal::new(RefusalCode::Invalid, detail);
        let log = self.log.clone().ok_or_else(|| invalid("an append must follow a begin"))?;
        let first = Record::decode(bytes).map_err(|error| invalid(&error.to_string()))?.0.sequence;
        let after = first.checked_sub(1).filter(|after| *after < Position::MAX_SEQUENCE);
        let after = after.ok_or_else(|| invalid("a sequence number is out of range"))?;

        let mut pieces = Pieces::new(bytes.len());
        for (sequence, record) in (first..).zip(record::records(bytes)) {
            let (record, _) = record.map_err(|error| invalid(&error.to_string()))?;
            if record.sequence != sequence {
                return Err(invalid("the records of an append must be numbered consecutively"));
            }
            let promise = match self.promises.entry(record.version) {
                hash_map::Entry::Occupied(known) => known.into_mut(),
                hash_map::Entry::Vacant(new) => {
                    let event_type = self.node.catalog.version(record.version)?;
                    let promise = Promise::of(&self.node.catalog, &self.source, event_type);
                    self.node.listings.carry(&self.node, &promise, &log).await?;
                    new.insert(promise)
                }
            };
            match if record.fault {
                Ok(())
            } else {
                check(&record).and_then(|()| promise.check(log.incarnation, &record))
            } {
                Ok(()) => pieces.push(&record),
                Err(why) => pieces.push(&Record { fault: true, data: why.as_bytes(), ..record }),
            }
        }
        let last = log.append_numbered((after, previous), mark, pieces).await?;
        Ok((log, last))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut claims = self.node.claims.0.lock();
        if claims.get(&self.source).is_some_and(|holder| Arc::ptr_eq(holder, &self.holder)) {
            claims.remove(&self.source);
        }
    }
}

/// Data is copied into subscribers' streams as it is, so it must not be able to break their syntax.
fn check(record: &Record<'_>) -> Result<(), String> {
    if record.data.len() > MAX_EVENT_BYTES {
        return Err(format!("the event has {} bytes, past the limit of {MAX_EVENT_BYTES}", record.data.len()));
    }
    match str::from_utf8(record.data) {
        Ok(json) if json.starts_with('{') && serde_json::from_str::<IgnoredAny>(json).is_ok() => Ok(()),
        _ => Err("the event's data is not a JSON object".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_that_the_broker_is_slow_to_drop_is_not_called_a_live_adapter() {
        let (claims, source) = (Claims::default(), "shop".parse().unwrap());
        let holder = claims.take(&source).unwrap();
        let refusal_while = |state| {
            *holder.lock() = state;
            claims.take(&source).err().map(|refusal| refusal.code)
        };
        assert_eq!(refusal_while(Holder::SilentSince(Instant::now())), Some(RefusalCode::Held));
        assert_eq!(refusal_while(Holder::BusySince(Instant::now() - STALLED_AFTER)), Some(RefusalCode::Unavailable));
    }
}
