//! A subscription in either mode. In state mode it keeps the subscriber's list true: it reads every event of the keys
//! that may match, and where the events cannot say what became of the list, it resets that and starts again.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use tidings_model::{
    Cursor, EventType, Gap, GapCause, Mark, Mode, Notice, Refusal, RefusalCode, Start, Timestamp, Tip,
    filter::Filter,
    wire::{Range, Subscribe},
};
use tidings_routing::{
    listing::Listing,
    select::{self, Selector},
};
use tokio::sync::OwnedSemaphorePermit;

use super::members::{Members, Told, write_reset};
use crate::{
    access::{Screened, Sight},
    delivery::{self, Step},
    node::{Node, blocking},
};

pub(crate) struct Stream {
    events: Screened,
    state: Option<Box<State>>,
    _vacancy: Option<OwnedSemaphorePermit>,
}

struct State {
    node: Arc<Node>,
    request: Subscribe,
    sight: Option<Sight>,
    /// The type as the subscriber saw it when `events` was opened.
    listing: Arc<Listing>,
    /// Only a part of the filter went upstream, which is right for this key alone.
    narrowed_by: Option<Vec<String>>,
    members: Arc<Mutex<Members>>,
    /// Right after the last step given.
    cursor: Cursor,
    steps: VecDeque<Step>,
    /// Why it must start again before it reads on.
    restart: Option<String>,
    /// It has not caught up since it last started again, so another start would get no further.
    restarting: bool,
    ended: bool,
}

/// As [`Screened::open`], and heeding the request's mode.
pub(crate) async fn open(node: &Arc<Node>, request: Subscribe, sight: Option<Sight>) -> Result<Stream, Refusal> {
    if request.mode != Mode::State {
        return Ok(Stream { events: Screened::open(node, request, sight).await?, state: None, _vacancy: None });
    }
    let (events, state) = Box::pin(State::open(node, request, sight)).await?;
    Ok(Stream { events, state: Some(Box::new(state)), _vacancy: None })
}

/// As [`open`], within the broker's limit on its clients' subscriptions.
pub(crate) async fn open_for_client(
    node: &Arc<Node>,
    request: Subscribe,
    sight: Option<Sight>,
) -> Result<Stream, Refusal> {
    let vacancy = node.vacancies.clone().try_acquire_owned().map_err(|_| {
        let most = node.limits.subscriptions;
        let detail = format!("the broker has its most subscriptions, {most}; see its --max-subscriptions");
        Refusal::new(RefusalCode::Unavailable, detail)
    })?;
    Ok(Stream { _vacancy: Some(vacancy), ..open(node, request, sight).await? })
}

impl Stream {
    /// The place right after the last step given.
    pub(crate) fn cursor(&self) -> &Cursor {
        self.state.as_ref().map_or(self.events.cursor(), |state| &state.cursor)
    }

    /// The next step; none after a fatal notice, or at the subscription's end. It must be awaited to its end.
    pub(crate) async fn next(&mut self) -> Option<Step> {
        match &mut self.state {
            None => self.events.next().await,
            Some(state) => Box::pin(state.next(&mut self.events)).await,
        }
    }
}

impl State {
    async fn open(node: &Arc<Node>, request: Subscribe, sight: Option<Sight>) -> Result<(Screened, Self), Refusal> {
        let whole = node.listings.fresh(node, &request.type_name).await;
        let listing =
            sight.as_ref().map_or_else(|| whole.clone(), |sight| Arc::new(sight.listing(&node.catalog, &whole)));
        super::check_key(&listing)?;
        let (listed, Subscribe { type_name, filter, .. }) = (listing.clone(), request.clone());
        let filter = blocking(node, move |_| {
            let filter = filter.filter(|text| !text.trim().is_empty()).as_deref().map(Filter::parse).transpose();
            let filter = filter.map_err(|error| Refusal::new(RefusalCode::Invalid, error))?;
            delivery::check(&listed, &type_name, filter.as_ref(), true).map(|_| filter)
        });
        let filter = filter.await?;
        let keyed = listing.current().filter(|current| listing.versions.iter().all(|one| one.key() == current.key()));
        let plain = Subscribe { filter: None, mode: Mode::Events, ..request.clone() };
        let (events, is_narrowed) = match &sight {
            Some(sight) => {
                let by_key = whole.current().filter(|_| keyed.is_some());
                Screened::open_for_state(node, plain, sight.clone(), &whole, by_key).await?
            }
            None => {
                let upstream = keyed.zip(filter.as_ref()).and_then(|(keyed, filter)| filter.on_key(keyed));
                let is_narrowed = upstream.is_some();
                (Screened::open(node, Subscribe { filter: upstream, ..plain }, None).await?, is_narrowed)
            }
        };
        let narrowed_by = keyed.filter(|_| is_narrowed).map(|keyed| keyed.key().to_vec());

        // A cursor does not say under which key its subscriber has a type.
        let has_other_key = |one: &EventType| {
            listing.versions.iter().any(|other| other.name() == one.name() && other.key() != one.key())
        };
        let hides_rows = sight.as_ref().is_some_and(Sight::hides_rows);
        let restart = match request.from {
            Start::Cursor(_) if listing.versions.iter().any(has_other_key) => Some("the type has had another key"),
            // Nor which keys it has, and a needless `remove` would name a hidden one.
            Start::Cursor(_) if hides_rows => Some("the token sees only some rows"),
            _ => None,
        };
        let members = match hides_rows {
            true => Members::exact(Selector::new(filter)),
            false => Members::new(Selector::new(filter), matches!(request.from, Start::Latest | Start::Oldest)),
        };
        let state = Self {
            node: node.clone(),
            request,
            sight,
            listing,
            narrowed_by,
            members: Arc::new(Mutex::new(members)),
            cursor: events.cursor().clone(),
            steps: VecDeque::new(),
            restart: restart.map(Into::into),
            restarting: false,
            ended: false,
        };
        Ok((events, state))
    }

    async fn next(&mut self, events: &mut Screened) -> Option<Step> {
        while !self.ended {
            if let Some(step) = self.steps.pop_front() {
                step.advance(&mut self.cursor);
                self.ended = matches!(&step, Step::Notice(notice) if notice.is_fatal());
                return Some(step);
            }
            let taken = match self.restart.take() {
                Some(why) => self.start_again(events, why).await,
                None => self.take(events.next().await?).await,
            };
            self.steps.extend(taken.err().map(|refusal| Step::Notice(Notice::fatal(refusal, None))));
        }
        None
    }

    async fn take(&mut self, step: Step) -> Result<(), Refusal> {
        match step {
            Step::Range(range, records) if !records.is_empty() => return self.rewrite(range, records).await,
            Step::Notice(Notice::Gap(Gap { source, cause: GapCause::Expired, .. })) if !self.restarting => {
                self.restart = Some(format!("events of source {source} have expired"));
            }
            Step::Notice(Notice::Fork { source, parent: None, .. })
                if !self.restarting && self.cursor.horizon(&source).is_none() =>
            {
                self.restart = Some(format!("source {source} was restored or replaced"));
            }
            step => {
                self.restarting &= !matches!(step, Step::Notice(Notice::Ready));
                self.steps.push_back(step);
            }
        }
        Ok(())
    }

    async fn rewrite(&mut self, range: Range, records: bytes::Bytes) -> Result<(), Refusal> {
        let versions = select::versions(&records, |version| self.node.catalog.version(version))?;
        if self.narrowed_by.as_ref().is_some_and(|key| versions.values().any(|one| one.key() != key)) {
            self.restart = Some("the type has a new key".into());
            return Ok(());
        }
        // One holder's state has a key once, so the subscriber cannot have a key that it has not reached there.
        let is_sole = self.listing.sources.iter().any(|one| one.source == range.source && one.brokers.len() == 1);
        let horizon = self.cursor.horizon(&range.source).and_then(|horizon| horizon.position);
        let fresh = horizon.filter(|at| is_sole && at.incarnation == range.incarnation).map_or(0, |at| at.sequence);

        let (members, read) = (self.members.clone(), range.clone());
        let Told { records, stop } =
            blocking(&self.node, move |_| members.lock().tell(&read, &records, &versions, fresh)).await;
        let upto = stop.as_ref().map_or(range.upto, |(sequence, _)| sequence - 1);
        let fatal = |(sequence, why)| Notice::fatal(why, Some((range.source.clone(), range.position(sequence))));
        let fatal = stop.map(fatal).map(Step::Notice);
        self.steps.push_back(Step::Range(Range { upto, ..range }, records.into()));
        self.steps.extend(fatal);
        Ok(())
    }

    /// The resets leave the cursor where it is, so a subscriber that is cut off among them gets them all again.
    async fn start_again(&mut self, events: &mut Screened, why: String) -> Result<(), Refusal> {
        let (again, new) =
            Self::open(&self.node, Subscribe { from: Start::Latest, ..self.request.clone() }, self.sight.clone())
                .await?;
        let mut types: Vec<_> = new.listing.versions.iter().rev().collect();
        types.sort_by_key(|version| version.name());
        types.dedup_by_key(|version| version.name());
        let mut steps = VecDeque::new();
        for source in self.cursor.sources() {
            let (Some(position), mut records) = (self.cursor.position(source), Vec::new()) else { continue };
            let (incarnation, after) = (position.incarnation, position.sequence);
            types.iter().for_each(|version| write_reset(version, after, &mut records));
            let tip = self.cursor.seen(source).unwrap_or(Tip { sequence: 0, mark: Mark(0), time: Timestamp::EPOCH });
            let range = Range { source: source.clone(), incarnation, after, upto: after, tip };
            steps.push_back(Step::Range(range, records.into()));
        }
        steps.push_back(Step::Notice(Notice::restart(why, new.cursor.clone())));
        (*events, *self) = (again, Self { steps, cursor: self.cursor.clone(), restarting: true, ..new });
        Ok(())
    }
}
