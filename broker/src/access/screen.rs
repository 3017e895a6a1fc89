//! A subscription as a [`Sight`] shows it. Nothing that comes from the sources passes unread: records are rewritten
//! under narrow versions, and errors lose their text, which may quote a value or a role's filter. The subscriber's own
//! filter meets only what is left, so it can neither read nor fail on anything hidden.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use tidings_model::{
    Cursor, Effect, EventRef, EventType, Notice, Refusal, RefusalCode, Start, VersionId,
    filter::{Filter, Row},
    record::{self, Record},
    wire::{Range, Subscribe},
};
use tidings_routing::{listing::Listing, select::Selector};

use super::{Sight, mask::Mask};
use crate::{
    catalog::Catalog,
    delivery::{self, Step, Subscription},
    latest,
    node::{Node, blocking},
};

/// How the fault begins that stands for an event on which a filter failed.
const FILTER_FAILED: &str = "the filter failed: ";
const WITHHELD: &str = "the cause is not told to a token that sees only a part of the type";

/// A subscription, which is as it was if its subscriber sees everything.
pub(crate) struct Screened {
    events: Subscription,
    screen: Option<Box<Screen>>,
}

struct Screen {
    node: Arc<Node>,
    sieve: Arc<Mutex<Sieve>>,
    /// The subscriber's filter has met a version that it does not fit, and this is still to be told.
    stop: Option<Notice>,
    ended: bool,
}

struct Sieve {
    sight: Sight,
    masks: BTreeMap<VersionId, Option<Mask>>,
    own: Selector,
    /// The filter at the sources is the roles', so an event on which that fails is out of sight.
    rows_are_selected: bool,
    /// For state mode, which must hear that a key is out of sight, and tells only a subscriber that has it.
    retracts_hidden: bool,
}

impl Screened {
    /// As [`delivery::open`]. A request is checked against the type as it appears.
    pub(crate) async fn open(node: &Arc<Node>, request: Subscribe, sight: Option<Sight>) -> Result<Self, Refusal> {
        match sight {
            None => Ok(Self { events: delivery::open(node, request).await?, screen: None }),
            Some(sight) => Box::pin(Self::open_for_events(node, request, sight)).await,
        }
    }

    /// Gives every event of the keys that may be in sight, and those that are not as retractions. It also says whether
    /// the sources leave out keys, which it asks of them only if all versions have the key of `keyed`.
    pub(crate) async fn open_for_state(
        node: &Arc<Node>,
        request: Subscribe,
        sight: Sight,
        whole: &Arc<Listing>,
        keyed: Option<&EventType>,
    ) -> Result<(Self, bool), Refusal> {
        let (whole, keyed) = (whole.clone(), keyed.cloned());
        let (filter, sight) = blocking(node, move |_| {
            let sight = sight.fitted(&whole);
            (sight.rows().zip(keyed).and_then(|(rows, keyed)| Filter::parse(&rows).ok()?.on_key(&keyed)), sight)
        })
        .await;
        let is_narrowed = filter.is_some();
        let sieve = Sieve { retracts_hidden: true, ..Sieve::new(sight, None, is_narrowed) };
        Ok((Self::start(node, Subscribe { filter, ..request }, sieve).await?, is_narrowed))
    }

    /// The place right after the last step given, unless the subscription has ended in an error.
    pub(crate) fn cursor(&self) -> &Cursor {
        self.events.cursor()
    }

    /// As [`Subscription::next`]. It must be awaited to its end.
    pub(crate) async fn next(&mut self) -> Option<Step> {
        match &mut self.screen {
            None => self.events.next().await,
            Some(screen) => Box::pin(screen.next(&mut self.events)).await,
        }
    }

    async fn open_for_events(node: &Arc<Node>, request: Subscribe, sight: Sight) -> Result<Self, Refusal> {
        let (whole, asked) = (node.listings.fresh(node, &request.type_name).await, request.clone());
        let prepare = move |node: &Node| {
            let (listing, sight) = (sight.listing(&node.catalog, &whole), sight.fitted(&whole));
            latest::check(&listing, &asked.from, asked.until)?;
            let own = asked.filter.as_deref().filter(|text| !text.trim().is_empty()).map(Filter::parse).transpose();
            let own = own.map_err(|error| Refusal::new(RefusalCode::Invalid, error))?;
            delivery::check(&listing, &asked.type_name, own.as_ref(), asked.from != Start::Now)?;
            let rows = sight.rows();
            let filter = rows.clone().or_else(|| sight.for_sources(own.as_ref()?, listing.current()?));
            Ok::<_, Refusal>((filter, Sieve::new(sight, own, rows.is_some())))
        };
        let (filter, sieve) = blocking(node, prepare).await?;
        Self::start(node, Subscribe { filter, ..request }, sieve).await
    }

    async fn start(node: &Arc<Node>, request: Subscribe, sieve: Sieve) -> Result<Self, Refusal> {
        let events = match Box::pin(delivery::open(node, request.clone())).await {
            Ok(events) => events,
            // The refusal may quote the filter. Asking without one finds any other cause.
            Err(refusal) if refusal.code == RefusalCode::Invalid && request.filter.is_some() => {
                Box::pin(delivery::open(node, Subscribe { filter: None, ..request })).await?;
                let detail = format!("the token's roles do not fit the type; {WITHHELD}");
                return Err(Refusal::new(RefusalCode::Invalid, detail));
            }
            Err(refusal) => return Err(refusal),
        };
        let screen = Screen { node: node.clone(), sieve: Arc::new(Mutex::new(sieve)), stop: None, ended: false };
        Ok(Self { events, screen: Some(Box::new(screen)) })
    }
}

impl Screen {
    async fn next(&mut self, events: &mut Subscription) -> Option<Step> {
        if self.ended {
            return self.stop.take().map(Step::Notice);
        }
        Some(match events.next().await? {
            Step::Range(range, records) if !records.is_empty() => {
                let (sieve, read) = (self.sieve.clone(), range.clone());
                let (records, stop) =
                    blocking(&self.node, move |node| sieve.lock().sift(&node.catalog, &read, &records)).await;
                let upto = stop.as_ref().map_or(range.upto, |(sequence, _)| sequence - 1);
                self.ended = stop.is_some();
                self.stop = stop
                    .map(|(sequence, why)| Notice::fatal(why, Some((range.source.clone(), range.position(sequence)))));
                Step::Range(Range { upto, ..range }, records)
            }
            Step::Notice(mut notice) => {
                if let Notice::Error { detail, .. } = &mut notice {
                    *detail = format!("some events cannot be delivered; {WITHHELD}");
                }
                Step::Notice(notice)
            }
            empty => empty,
        })
    }
}

impl Sieve {
    fn new(sight: Sight, own: Option<Filter>, rows_are_selected: bool) -> Self {
        Self { sight, masks: BTreeMap::new(), own: Selector::new(own), rows_are_selected, retracts_hidden: false }
    }

    /// The records as they appear, and the number of one that cannot be passed, with why.
    fn sift(&mut self, catalog: &Catalog, range: &Range, records: &[u8]) -> (Bytes, Option<(u64, String)>) {
        let (mut out, mut data) = (Vec::new(), String::new());
        for (record, _) in record::records(records).flatten() {
            if let Err(why) = self.sift_one(catalog, range, record, (&mut data, &mut out)) {
                return (out.into(), Some((record.sequence, why)));
            }
        }
        (out.into(), None)
    }

    fn sift_one(
        &mut self,
        catalog: &Catalog,
        range: &Range,
        record: Record<'_>,
        (data, out): (&mut String, &mut Vec<u8>),
    ) -> Result<(), String> {
        let version = catalog.version(record.version).map_err(|refusal| refusal.detail)?;
        let new_mask = || Mask::new(&self.sight, &version).inspect(|mask| catalog.learn(&mask.narrow));
        let Some(mask) = self.masks.entry(record.version).or_insert_with(new_mask) else { return Ok(()) };
        let event = EventRef::new(&range.source, range.incarnation, &version, &record);
        let record = Record { version: mask.narrow.version(), ..record };
        if record.fault {
            if !(self.rows_are_selected && record.data.starts_with(FILTER_FAILED.as_bytes())) {
                Record { data: format!("it cannot be delivered; {WITHHELD}").as_bytes(), ..record }.encode(out);
            }
        } else if mask.write(event, data) {
            let shown = Record { data: data.as_bytes(), ..record };
            let row = Row::new(EventRef::new(&range.source, range.incarnation, &mask.narrow, &shown));
            match self.own.bound_to(&mask.narrow)?.map_or(Ok(true), |filter| filter.matches(&row)) {
                Ok(true) => shown.encode(out),
                Ok(false) => {}
                Err(error) => {
                    Record { fault: true, data: format!("{FILTER_FAILED}{error}").as_bytes(), ..record }.encode(out);
                }
            }
        } else if self.retracts_hidden {
            mask.write_key(event, data);
            let effect = if record.effect == Effect::Reset { Effect::Reset } else { Effect::Retract };
            Record { effect, data: data.as_bytes(), ..record }.encode(out);
        }
        Ok(())
    }
}
