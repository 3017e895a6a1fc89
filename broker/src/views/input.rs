//! One input of a machine: an ordinary subscription, read by a task of its own.
//!
//! A subscription calls itself ready though some of its sources are unavailable, and does not say when they are back. So
//! the task subscribes again from its cursor, and has caught up only once it has become ready with none missing.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tidings_model::{
    Cursor, Mode, Notice, OnGap, Refusal, RefusalCode, Start, Timestamp, Until, filter::Filter, record, wire::Subscribe,
};
use tidings_views::{Input, InputId, Reads};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::{
    access::Rights,
    delivery::{self, Step},
    latest,
    node::{Node, blocking},
};

/// The most that waits for one machine. Past it its inputs are not read.
const WAITING_BYTES: usize = 8 << 20;
/// What a step counts for beside its records.
const STEP_BYTES: usize = 512;
const RETRY: Duration = Duration::from_millis(100);
const MEASURING: Duration = Duration::from_secs(1);

pub(super) type Places = BTreeMap<InputId, Place>;

/// How far an input has been read.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) type_name: String,
    pub(super) filter: Option<String>,
    pub(super) cursor: Cursor,
}

/// How all of a machine's inputs are read.
#[derive(Clone)]
pub(super) struct Reading {
    pub(super) from: Start,
    pub(super) on_gap: OnGap,
    /// They end as soon as they have caught up.
    pub(super) once: bool,
    /// Those of who asked, unless that is an administrator.
    pub(super) rights: Option<Arc<Rights>>,
}

pub(super) struct Arrival {
    pub(super) input: InputId,
    pub(super) news: News,
    _room: OwnedSemaphorePermit,
}

pub(super) enum News {
    Step(Step),
    CaughtUp,
    Ended,
}

/// The way to a machine. Its channel is bounded by the room that each arrival takes.
#[derive(Clone)]
pub(super) struct Inlet {
    arrivals: mpsc::UnboundedSender<Arrival>,
    room: Arc<Semaphore>,
}

impl Place {
    pub(super) fn of(input: &Input, cursor: Cursor) -> Self {
        Self { type_name: input.type_name.clone(), filter: input.filter.clone(), cursor }
    }
}

impl Reading {
    /// For an input that a machine adds while it runs.
    pub(super) fn later(&self) -> Self {
        Self { from: Start::Now, ..self.clone() }
    }

    /// Checks a new input, and fixes where it starts.
    pub(super) async fn locate(&self, node: &Arc<Node>, input: &Input) -> Result<Place, Refusal> {
        let from = match input.reads {
            Reads::Stream | Reads::Beside(_) => self.from.clone(),
            Reads::Latest => Start::Latest,
            Reads::Between(first, _) => Start::Time(first),
        };
        let cursor = Box::pin(self.open(node, input, from)).await?.cursor().clone();
        Ok(Place::of(input, cursor))
    }

    /// The place of an input that goes on from `other`. A source that the other's filter rules out starts now: nothing
    /// has held its events since that stopped reading it.
    pub(super) async fn beside(&self, node: &Arc<Node>, input: &Input, other: Place) -> Result<Place, Refusal> {
        let mut place = Place::of(input, other.cursor);
        let Some(filter) = other.filter.filter(|filter| Some(filter) != input.filter.as_ref()) else {
            return Ok(place);
        };
        let listing = node.listings.fresh(node, &input.type_name).await;
        let unread: Vec<_> = blocking(node, move |_| {
            let plan = listing.plan(Filter::parse(&filter).ok().as_ref());
            let sources = listing.sources.iter().map(|one| &one.source);
            sources.filter(|source| plan.binary_search_by(|one| one.source.cmp(source)).is_err()).cloned().collect()
        })
        .await;
        if !unread.is_empty() {
            let now = self.later().locate(node, input).await?.cursor;
            for (source, position) in unread.iter().filter_map(|source| Some((source, now.position(source)?))) {
                place.cursor.advance(source, position, now.seen(source));
            }
        }
        Ok(place)
    }

    /// Reads until the input ends, or nobody listens.
    pub(super) async fn read(&self, node: &Arc<Node>, input: &Input, mut cursor: Cursor, inlet: &Inlet) -> Option<()> {
        loop {
            let mut subscription = match self.open(node, input, cursor.clone().into()).await {
                Ok(subscription) => subscription,
                Err(refusal) if refusal.code == RefusalCode::Unavailable => {
                    tokio::time::sleep(RETRY).await;
                    continue;
                }
                Err(refusal) => {
                    return inlet.send(input.id, News::Step(Step::Notice(Notice::fatal(refusal, None)))).await;
                }
            };
            let (mut ready, mut whole) = (false, true);
            while whole || !ready {
                match subscription.next().await {
                    None if whole => return inlet.send(input.id, News::Ended).await,
                    None => break,
                    Some(Step::Notice(Notice::Ready)) => {
                        ready = true;
                        if whole {
                            inlet.send(input.id, News::CaughtUp).await?;
                        }
                    }
                    // Its resets tell the machine all that it needs.
                    Some(Step::Notice(Notice::Restart { .. })) => {}
                    Some(step) => {
                        let fatal = matches!(&step, Step::Notice(notice) if notice.is_fatal());
                        whole &= !matches!(step, Step::Notice(Notice::Unavailable { .. }));
                        inlet.send(input.id, News::Step(step)).await.filter(|()| !fatal)?;
                    }
                }
            }
            cursor = subscription.cursor().clone();
            drop(subscription);
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn open(&self, node: &Arc<Node>, input: &Input, from: Start) -> Result<latest::Stream, Refusal> {
        let Input { type_name, filter, reads, .. } = input;
        let sight = match &self.rights {
            Some(rights) => rights.sight(node, type_name).await?,
            None => None,
        };
        // A row that passes out of sight has to leave the answer.
        let mode = if sight.is_some() && *reads == Reads::Latest { Mode::State } else { Mode::Events };
        let until = match reads {
            Reads::Between(_, Some(last)) => Some(Until::Time(*last)),
            _ => self.once.then_some(Until::Now),
        };
        let (type_name, filter) = (type_name.clone(), filter.clone());
        latest::open(node, Subscribe { type_name, filter, from, until, on_gap: self.on_gap, wait: true, mode }, sight)
            .await
    }
}

impl Inlet {
    pub(super) fn new() -> (Self, mpsc::UnboundedReceiver<Arrival>) {
        let (arrivals, receiver) = mpsc::unbounded_channel();
        (Self { arrivals, room: Arc::new(Semaphore::new(WAITING_BYTES)) }, receiver)
    }

    async fn send(&self, input: InputId, news: News) -> Option<()> {
        let bytes = STEP_BYTES + if let News::Step(Step::Range(_, records)) = &news { records.len() } else { 0 };
        let room = self.room.clone().acquire_many_owned(bytes.min(WAITING_BYTES) as u32).await.ok()?;
        self.arrivals.send(Arrival { input, news, _room: room }).ok()
    }
}

/// The age of the first event after a place; zero if none is found soon.
pub(super) async fn lag(node: &Arc<Node>, place: &Place) -> Duration {
    let Place { type_name, filter, cursor } = place.clone();
    let (from, until, on_gap) = (cursor.into(), Some(Until::Now), OnGap::Skip);
    let request = Subscribe { type_name, filter, from, until, on_gap, wait: true, ..Subscribe::default() };
    let first = async {
        let mut unread = delivery::open(node, request).await.ok()?;
        loop {
            if let Step::Range(_, records) = unread.next().await?
                && let Some((first, _)) = record::records(&records).flatten().next()
            {
                return Some(Timestamp::now().since(first.time));
            }
        }
    };
    tokio::time::timeout(MEASURING, Box::pin(first)).await.ok().flatten().unwrap_or_default()
}
