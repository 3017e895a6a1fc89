//! One subscription: opens it, and carries out what its [`Follower`] asks for.

use std::{pin::Pin, sync::Arc, time::Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tidings_model::{
    Cursor, Notice, Position, Refusal, RefusalCode, SourceName, Start, Timestamp, Tip, Until, filter::Filter,
    wire::Subscribe,
};
use tidings_routing::{
    BrokerName, Root, Signal,
    follower::{Action, Follower, Read, Surroundings},
    listing::{Listing, Plan},
    planner::Asker,
    select::Selector,
};
use tokio::time::{Sleep, sleep_until};

use super::{
    Step,
    checks::{check, check_start, may_take_long},
    holder::{self, Wish},
    live::Listener,
    seat::Seat,
    trees::Input,
};
use crate::{
    catalog::Entry,
    demand::Interest,
    listings::{self, ListingWatch},
    node::{Node, blocking},
    refusal::invalid,
};

const POLLS_A_LOOK: u8 = 32;

pub(crate) struct Subscription {
    node: Arc<Node>,
    seat: Arc<Seat>,
    wish: Wish,
    filter: Option<Filter>,
    reader: Reader,
    /// For reading this broker's logs.
    selector: Arc<Mutex<Selector>>,
    /// The filter has not met its type yet.
    unchecked: bool,
    /// Right after the last step given.
    cursor: Cursor,
    watch: ListingWatch,
    /// What the watch had when the follower was last given a plan.
    planned: Arc<Listing>,
    /// The sources that it reads.
    plan: Plan,
    /// Its part in their demand, once its start is fixed, unless it ends at the present.
    interest: Option<Interest>,
    /// Its place in this broker's own live stream, while it wants that.
    listener: Option<Listener>,
    /// The type as it was here when the follower joined that stream, or last had doubts.
    acquainted: Option<Arc<Entry>>,
    /// It has wanted another broker's.
    routed: bool,
    polls: u8,
    timer: Pin<Box<Sleep>>,
}

/// What a subscription is for, which decides the republishers that it may use.
#[derive(Clone)]
enum Reader {
    Subscriber,
    /// It reads the latest state, which only holders have.
    OfState,
    Republisher(SourceName),
}

impl Reader {
    fn plan(&self, node: &Node, listing: &Listing, filter: Option<&Filter>) -> Plan {
        let republisher = match self {
            Self::Subscriber => None,
            Self::OfState => return listing.plan(filter),
            Self::Republisher(name) => Some(name),
        };
        listing.route(filter, Asker { broker: node.network.name(), republisher })
    }
}

/// Checks a request and fixes its cursor. From then on every later event that matches is sure to be in the stream.
pub(crate) async fn open(node: &Arc<Node>, request: Subscribe) -> Result<Subscription, Refusal> {
    open_for(node, request, None).await
}

/// The same, perhaps to feed one of this broker's republishers.
pub(crate) async fn open_for(
    node: &Arc<Node>,
    request: Subscribe,
    republisher: Option<SourceName>,
) -> Result<Subscription, Refusal> {
    let Subscribe { type_name, filter, from, until, on_gap, wait, .. } = request;
    check_start(&type_name, &from)?;
    let is_latest = from == Start::Latest || matches!(&from, Start::Cursor(cursor) if cursor.is_latest());
    let reader = if is_latest { Reader::OfState } else { Reader::Subscriber };
    let reader = republisher.map_or(reader, Reader::Republisher);
    let watch = node.listings.watch(node, &type_name);
    let (planned, listing) = (watch.current(), node.listings.fresh(node, &type_name).await);
    crate::latest::check(&listing, &from, until)?;
    let (type_name, text) = (Arc::<str>::from(type_name), filter.filter(|text| !text.trim().is_empty()));

    // The events of a withdrawn type, and of attributes that were dropped, can still be read.
    let (history, long) = (from != Start::Now, text.as_deref().is_some_and(may_take_long));
    let long = long || !listing.republishers.is_empty();
    let (name, listed, planner) = (type_name.clone(), listing.clone(), reader.clone());
    let prepare = move |node: &Node| {
        let filter = text.as_deref().map(Filter::parse).transpose().map_err(invalid)?;
        let checked = check(&listed, &name, filter.as_ref(), history)?;
        Ok::<_, Refusal>((planner.plan(node, &listed, filter.as_ref()), filter, checked))
    };
    let (plan, filter, checked) = if long { blocking(node, prepare).await } else { prepare(node) }?;
    if !checked && !wait {
        return Err(listings::unknown_type(node, &type_name).await);
    }

    let now = Instant::now();
    let mut follower = Follower::new(&type_name, from, until, (now, Timestamp::now()));
    follower.set_plan(&plan, &listing.sources, now);
    let goes_on = until.is_none_or(|until| matches!(until, Until::Time(end) if end > Timestamp::now()));
    let until = match until {
        Some(Until::Time(time)) => Some(time),
        _ => None,
    };
    let mut subscription = Subscription {
        node: node.clone(),
        seat: node.live.seat(follower),
        cursor: Cursor::new(&type_name, Timestamp::EPOCH),
        wish: Wish { type_name, on_gap, until },
        selector: Arc::new(Mutex::new(Selector::new(filter.clone()))),
        unchecked: !checked && filter.is_some(),
        filter,
        reader,
        watch,
        planned,
        plan,
        interest: None,
        listener: None,
        acquainted: None,
        routed: false,
        polls: 0,
        timer: Box::pin(sleep_until(now.into())),
    };
    let Action::Opened(cursor) = subscription.run().await else { unreachable!("a follower opens before any step") };
    subscription.cursor = cursor;
    subscription.interest = goes_on.then(|| subscription.new_interest());
    Ok(subscription)
}

impl Subscription {
    /// The place right after the last step given.
    pub(crate) fn cursor(&self) -> &Cursor {
        &self.cursor
    }

    /// The next step; none after a fatal notice, or once the subscription has reached its end.
    pub(crate) async fn next(&mut self) -> Option<Step> {
        let Action::Step(step) = self.run().await else { return None };
        step.advance(&mut self.cursor);
        if matches!(step, Step::Notice(Notice::Ready)) {
            self.seat.follower.lock().stand_by(&Root::Home(self.node.network.name().clone()));
        }
        Some(step)
    }

    /// Drives the follower until it has something for the subscriber.
    async fn run(&mut self) -> Action {
        loop {
            // One that never waits must hear of changes too.
            self.polls = (self.polls + 1) % POLLS_A_LOOK;
            if self.polls == 0 {
                Box::pin(self.replan()).await;
            }
            match self.poll() {
                Action::Ask { ticket, holder, read } => self.ask(ticket, holder, read),
                Action::Want(home, token) => self.want(home, token),
                Action::Unwant(home) => self.unwant(home),
                Action::Wait(until) => {
                    if self.timer.deadline() != until.into() {
                        self.timer.as_mut().reset(until.into());
                    }
                    tokio::select! {
                        biased;
                        () = self.seat.wake.notified() => {}
                        _ = self.watch.changed() => Box::pin(self.replan()).await,
                        () = &mut self.timer => {}
                    }
                }
                action @ (Action::Opened(_) | Action::Step(_) | Action::End) => return action,
            }
        }
    }

    fn poll(&mut self) -> Action {
        if self.seat.follower.lock().take_doubt() {
            self.acquaint();
        }
        self.seat.follower.lock().poll(Instant::now(), self)
    }

    /// Notes the sources that have had events of the type so far. The live stream has every match of any other.
    fn acquaint(&mut self) {
        self.acquainted = self.listener.as_ref().map(|_| self.node.catalog.entry(&self.wish.type_name));
    }

    async fn replan(&mut self) {
        let listing = self.watch.current();
        if Arc::ptr_eq(&listing, &self.planned) {
            return;
        }
        let (listed, name, filter) = (listing.clone(), self.wish.type_name.clone(), self.filter.clone());
        let (unchecked, long) = (self.unchecked, filter.as_ref().is_some_and(|one| may_take_long(one.as_str())));
        let (long, reader) = (long || !listing.republishers.is_empty(), self.reader.clone());
        let plan = move |node: &Node| -> Result<(Plan, bool), Refusal> {
            let unchecked = unchecked && !check(&listed, &name, filter.as_ref(), false)?;
            Ok((reader.plan(node, &listed, filter.as_ref()), unchecked))
        };
        match if long { blocking(&self.node, plan).await } else { plan(&self.node) } {
            Ok((plan, unchecked)) => {
                self.unchecked = unchecked;
                self.seat.follower.lock().set_plan(&plan, &listing.sources, Instant::now());
                self.plan = plan;
                self.interest = self.interest.is_some().then(|| self.new_interest());
            }
            Err(refusal) => self.seat.follower.lock().fail(Notice::fatal(refusal, None)),
        }
        self.planned = listing;
    }

    fn new_interest(&self) -> Interest {
        Interest::new(&self.node, &self.wish.type_name, self.filter.is_some().then(|| self.plan.clone()))
    }

    fn ask(&self, ticket: u64, holder: BrokerName, read: Read) {
        let (is_here, is_holder) = (holder == *self.node.network.name(), read.via.is_none());
        if let Some(found) = is_here.then(|| holder::glance(&self.node, &self.wish, &read)).flatten() {
            return self.seat.follower.lock().answer(ticket, Some((found, Bytes::new())), Instant::now());
        }
        let (node, seat, question) = (self.node.clone(), Arc::downgrade(&self.seat), (self.wish.clone(), read));
        let (selector, filter) = (self.selector.clone(), self.filter.clone());
        self.node.tasks.spawn(self.node.stopping.clone().run_until_cancelled_owned(async move {
            let lend = move |use_it: &mut dyn FnMut(&mut Selector)| {
                use_it(&mut selector.lock());
                Ok(())
            };
            let answer = match is_here {
                true => holder::read(&node, question, lend).await,
                false => holder::ask(&node, &holder, question, filter.as_ref()).await,
            };
            let Some(seat) = seat.upgrade() else { return };
            seat.give(|follower| match answer {
                Err(refusal) if refusal.code != RefusalCode::Unavailable && is_holder => {
                    follower.fail(Notice::fatal(format!("broker {holder} refuses to be read: {refusal}"), None));
                }
                answer => follower.answer(ticket, answer.ok(), Instant::now()),
            });
        }));
    }

    fn want(&mut self, home: Root, token: u64) {
        let (seat, type_name, filter) = (self.seat.clone(), self.wish.type_name.clone(), self.filter.clone());
        if home.is_home(self.node.network.name()) {
            self.listener = Some(Listener::join(&self.node, &type_name, filter, seat));
            self.acquaint();
            self.seat.follower.lock().signal(&home, Signal::InForce(token));
        } else {
            self.routed = true;
            self.node.trees.give(Input::Want { seat, home, token, type_name, filter });
        }
    }

    fn unwant(&mut self, home: Root) {
        if home.is_home(self.node.network.name()) {
            (self.listener, self.acquainted) = (None, None);
        } else {
            self.node.trees.give(Input::Unwant(self.seat.id, home));
        }
    }
}

impl Surroundings for Subscription {
    fn reach(&self, home: &Root, source: &SourceName) -> Option<(Position, Tip)> {
        if !home.is_home(self.node.network.name()) {
            return self.node.trees.reach(home, source).map(|reach| (reach.position(), reach.tip));
        }
        let source = self.node.sources.get(source)?;
        let log = source.current();
        Some((log.position(self.listener.as_ref()?.matched(log)), log.tip()))
    }

    fn newcomer(&self, home: &BrokerName, name: &SourceName) -> Option<(Position, Tip)> {
        let is_new = home == self.node.network.name() && !self.acquainted.as_ref()?.carriers.contains_key(name);
        let source =
            self.node.sources.get(name).filter(|source| is_new && source.line.len() == 1 && source.is_whole())?;
        let log = source.current();
        let tip = log.tip();
        // Read second: a source that is no carrier after its tip was taken had no such event up to that tip.
        let carried = self.node.catalog.entry(&self.wish.type_name).carriers.get(name).copied();
        Some((carried.unwrap_or(log.position(tip.sequence)), tip))
    }

    fn subscriptions(&self) -> usize {
        self.node.live.seats()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.node.live.vacate();
        if self.routed {
            let homes: Vec<_> = self.seat.follower.lock().wanted().cloned().collect();
            homes.into_iter().for_each(|home| self.unwant(home));
            self.node.trees.give(Input::Leave(self.seat.id));
        }
    }
}
