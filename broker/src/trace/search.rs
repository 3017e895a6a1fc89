//! Finds a trace's events, and notes all that could have hidden one.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bytes::Bytes;
use tidings_model::{
    EventRef, EventType, Gap, Incarnation, Notice, OnGap, Refusal, SourceName, Span, Start, Timestamp, Until,
    record::{self, Record},
    wire::{Range, Subscribe},
};
use tokio::time::{Instant, timeout_at};

use crate::{
    delivery::{self, Step},
    durable::{Sought, is_in},
    listings,
    network::Key,
    node::Node,
};

const SEARCHING: Duration = Duration::from_secs(15);
/// No further event is taken once those found have this many bytes.
const MAX_BYTES: usize = 16 << 20;
const MAX_GAPS: usize = 50;
const MAX_DOUBTS: usize = 20;

#[derive(Default)]
pub(super) struct Findings {
    /// In the order in which they were appended.
    pub(super) hits: Vec<Hit>,
    /// More events match.
    pub(super) is_cut: bool,
    /// It did not read every source to its end.
    pub(super) is_unfinished: bool,
    pub(super) gaps: Vec<Gap>,
    pub(super) unreachable: BTreeSet<SourceName>,
    pub(super) doubts: Vec<String>,
    bytes: usize,
}

pub(super) struct Hit {
    pub(super) source: SourceName,
    pub(super) version: EventType,
    /// Only the latest state still has it, and this is where it was.
    pub(super) gap: Option<Gap>,
    incarnation: Incarnation,
    encoded: Bytes,
}

/// With no `since` it searches from the start.
pub(super) async fn search(
    node: &Arc<Node>,
    type_name: &str,
    filter: Option<String>,
    since: Option<Timestamp>,
    limit: usize,
) -> Result<Findings, Refusal> {
    // Unlike a start at the oldest event kept, a time tells of the events that are gone.
    let since = since.unwrap_or(Timestamp::from_micros(1));
    let request = |from| Subscribe {
        type_name: type_name.into(),
        filter: filter.clone(),
        from,
        until: Some(Until::Now),
        on_gap: OnGap::Skip,
        ..Subscribe::default()
    };
    let (mut found, deadline) = (Findings::default(), Instant::now() + SEARCHING);
    if node.network.lookup(Key::new(listings::TYPE, type_name), None).await.partial {
        found.doubt(format!("the type may have sources that were not searched: {}", node.network.doubt()));
    }
    let mut steps = delivery::open(node, request(Start::Time(since))).await?;
    while !found.is_cut && !found.is_unfinished {
        match timeout_at(deadline, steps.next()).await.ok().filter(|_| Instant::now() < deadline) {
            Some(Some(Step::Range(range, records))) => found.take(node, (&range, &records), (since, limit), false)?,
            Some(Some(Step::Notice(notice))) => found.hear(notice),
            Some(None) => break,
            None => found.give_up(format!("the search was given up after {}; try a shorter time", Span(SEARCHING))),
        }
    }
    // The latest state outlasts retention. A type without a key has none, and is refused.
    if !found.gaps.is_empty()
        && let Ok(mut steps) = delivery::open(node, request(Start::Latest)).await
    {
        while !found.is_cut
            && Instant::now() < deadline
            && let Ok(Some(step)) = timeout_at(deadline, steps.next()).await
        {
            if let Step::Range(range, records) = step {
                found.take(node, (&range, &records), (since, limit), true)?;
            }
        }
    }
    found.is_unfinished |= found.is_cut;
    found.hits.sort_by_key(|hit| hit.record().appended);
    Ok(found)
}

impl Findings {
    fn take(
        &mut self,
        node: &Node,
        (range, records): (&Range, &[u8]),
        (since, limit): (Timestamp, usize),
        only_gone: bool,
    ) -> Result<(), Refusal> {
        for (record, encoded) in record::records(records).flatten() {
            let gap = self.gaps.iter().find(|gap| is_in(gap, range.position(record.sequence))).cloned();
            if record.appended < since || only_gone && gap.is_none() {
                continue;
            }
            if record.fault {
                let why = Notice::fault(range.source.clone(), range.position(record.sequence), record.data);
                self.doubt(format!("could not test {why}"));
            } else if self.hits.len() == limit || self.bytes >= MAX_BYTES {
                self.is_cut = true;
                break;
            } else {
                self.bytes += encoded.len();
                let (source, version) = (range.source.clone(), node.catalog.version(record.version)?);
                let (incarnation, encoded) = (range.incarnation, Bytes::copy_from_slice(encoded));
                self.hits.push(Hit { source, version, gap, incarnation, encoded });
            }
        }
        Ok(())
    }

    fn hear(&mut self, notice: Notice) {
        match notice {
            Notice::Gap(_) if self.gaps.len() == MAX_GAPS => {
                self.give_up(format!("the search was given up after {MAX_GAPS} gaps; try a shorter time"));
            }
            Notice::Gap(gap) => self.gaps.push(gap),
            Notice::Unavailable { source, .. } => drop(self.unreachable.insert(source)),
            Notice::Error { fatal: true, .. } => self.give_up(format!("the search stopped: {notice}")),
            Notice::Error { .. } => self.doubt(notice.to_string()),
            _ => {}
        }
    }

    fn doubt(&mut self, doubt: String) {
        if self.doubts.len() < MAX_DOUBTS {
            self.doubts.push(doubt);
        }
    }

    fn give_up(&mut self, why: String) {
        self.is_unfinished = true;
        self.doubts.push(why);
    }
}

impl Hit {
    pub(super) fn event(&self) -> EventRef<'_> {
        EventRef::new(&self.source, self.incarnation, &self.version, &self.record())
    }

    pub(super) fn sought(&self) -> Sought {
        let EventRef { id, position, .. } = self.event();
        Sought { id, source: self.source.clone(), position, appended: self.record().appended }
    }

    fn record(&self) -> Record<'_> {
        Record::decode(&self.encoded).expect("it was decoded when it was found").0
    }
}
