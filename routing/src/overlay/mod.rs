//! What makes brokers a network: who is alive, how to reach them, calls, and the directory.
//!
//! A driver gives an [`Overlay`] its inputs, takes [`Output`]s with [`Overlay::poll`] until there are none, and calls
//! [`Overlay::tick`] at [`Overlay::next_deadline`]. A broker that has never met another has no deadline.

mod calls;
mod contacts;
mod directory;
mod identity;
mod membership;
mod message;
mod output;
mod paths;
mod swim;
#[cfg(test)]
mod tests;

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tidings_model::{BrokerInfo, Refusal};

use self::{calls::Calls, directory::Directory, membership::Membership, message::Body, paths::Paths};
pub use self::{
    directory::{Kept, Key, MAX_VALUE_BYTES, Reservation, View},
    identity::Identity,
    message::{Json, Message},
    output::{Caller, Output, Ticket},
};
use crate::{BrokerName, Ring, router};

/// One broker's part in the network.
pub struct Overlay {
    name: BrokerName,
    membership: Membership,
    paths: Paths,
    calls: Calls,
    directory: Directory,
    last_ticket: u64,
    outputs: VecDeque<Output>,
}

impl Overlay {
    /// A network of one.
    pub fn new(identity: Identity, fanout: u32, seed: u64) -> Self {
        let name = identity.name().clone();
        let membership = Membership::new(identity, fanout, seed);
        Self {
            directory: Directory::new(membership.identity(), membership.ring().clone()),
            membership,
            paths: Paths::default(),
            calls: Calls::default(),
            last_ticket: 0,
            outputs: VecDeque::new(),
            name,
        }
    }

    /// This broker, as it introduces itself now.
    pub fn identity(&self) -> &Identity {
        self.membership.identity()
    }

    /// The live brokers, this one included.
    pub fn ring(&self) -> &Arc<Ring> {
        self.membership.ring()
    }

    /// A live broker other than this one.
    pub fn member(&self, name: &str) -> Option<&Identity> {
        self.membership.live(name)
    }

    /// Where a broker is, or was last.
    pub fn url_of(&self, name: &str) -> Option<&Arc<str>> {
        self.membership.url_of(name)
    }

    /// This broker and all that it has known in the last day, by name.
    pub fn brokers(&self) -> Vec<BrokerInfo> {
        self.membership.brokers()
    }

    /// Whether this broker has had another's list of members since it started.
    pub fn has_joined(&self) -> bool {
        self.membership.has_joined()
    }

    /// Sets this broker's URL, which a driver may learn late. It must come before any other broker is met.
    pub fn set_url(&mut self, url: &str) {
        self.membership.set_url(url);
    }

    /// Joins the network of the broker at `url`, trying until it answers.
    pub fn join(&mut self, now: Instant, url: &str) {
        self.membership.contacts.join(now, url.into());
    }

    /// Looks for a member of an earlier run at `url`, for as long as for one that has just died.
    pub fn recall(&mut self, now: Instant, url: &str) {
        self.membership.contacts.miss(now, url.into());
    }

    /// Takes these brokers to be alive, and tells nobody: the quick way to set up a large simulated network.
    pub fn introduce(&mut self, now: Instant, members: impl IntoIterator<Item = Identity>) {
        self.membership.introduce(now, members);
        self.settle(now);
    }

    /// Tells the others that this broker is going. From then on it is alone.
    pub fn leave(&mut self, now: Instant) {
        self.membership.leave(now);
        self.settle(now);
    }

    /// `peer` has answered an [`Output::Contact`]. It may be this broker itself.
    pub fn contacted(&mut self, now: Instant, url: &str, peer: &Identity) {
        self.paths.mend(peer.name());
        self.membership.contacted(now, url, peer);
        self.settle(now);
    }

    /// A link to `peer` has opened, whoever dialled.
    pub fn link_up(&mut self, now: Instant, peer: &Identity) {
        self.paths.mend(peer.name());
        self.membership.meet(now, peer);
        self.settle(now);
    }

    /// The link to `peer` has broken or cannot be opened. Messages go through another member until it is heard from.
    pub fn link_down(&mut self, now: Instant, peer: &BrokerName) {
        // Calls that went around the link are not affected by another failure to mend it.
        if self.paths.has_detour(peer) {
            return;
        }
        if self.member(peer).is_some() {
            self.paths.cut(now, peer);
        }
        let lost = |to: &BrokerName| to == peer || self.paths.goes_through(to, peer);
        self.calls.fail(lost, "the link to it is broken", &mut self.outputs);
    }

    /// A message has come over the link from `from`.
    pub fn receive(&mut self, now: Instant, from: &BrokerName, message: Message, payload: Bytes) {
        self.paths.mend(from);
        match message.0 {
            Body::Relay { to, body } if self.member(&to).is_some() && !self.paths.is_cut(&to) => {
                self.send_directly(to, Body::Relayed { from: from.clone(), body }, payload);
            }
            Body::Relay { to, .. } => {
                self.knock(now, &to);
                self.send_directly(from.clone(), Body::Unreachable(to), Bytes::new());
            }
            Body::Relayed { from: origin, body } => {
                self.paths.relayed(&origin, from);
                self.handle(now, origin, *body, payload);
            }
            body => self.handle(now, from.clone(), body, payload),
        }
        self.settle(now);
    }

    /// Sends a message of the router's. It is dropped if `to` is not alive.
    pub fn send_tree(&mut self, now: Instant, to: &BrokerName, message: router::Message, payload: Bytes) {
        self.send(now, to.clone(), Body::Tree(message), payload);
    }

    /// Asks `to` a question of the kind `name`, once. It ends in [`Output::Answered`] within `timeout`.
    pub fn call(
        &mut self,
        now: Instant,
        to: &BrokerName,
        name: &str,
        question: Json,
        payload: Bytes,
        timeout: Duration,
    ) -> Ticket {
        let ticket = self.ticket();
        if self.ring().contains(to) {
            self.calls.begin(ticket, to.clone(), now + timeout);
            self.send(now, to.clone(), Body::Call { id: ticket.0, name: name.into(), question }, payload);
        } else {
            self.outputs.push_back(calls::failure(ticket, to, "it is not among the live brokers"));
        }
        ticket
    }

    /// Answers an [`Output::Asked`].
    pub fn answer(&mut self, now: Instant, caller: Caller, answer: Result<(Json, Bytes), Refusal>) {
        let (answer, payload) = answer.map_or_else(|no| (Err(no), Bytes::new()), |(json, bytes)| (Ok(json), bytes));
        self.send(now, caller.broker, Body::Answer { id: caller.id, answer }, payload);
    }

    /// Sets or withdraws this broker's value under `key`. It ends in [`Output::Registered`]. The caller keeps values
    /// within [`MAX_VALUE_BYTES`].
    pub fn register(&mut self, now: Instant, key: Key, value: Option<Json>) -> Ticket {
        let ticket = self.ticket();
        self.directory.register(now, ticket, key, value);
        self.settle(now);
        ticket
    }

    /// Asks for the other brokers' values under `key`. It ends in [`Output::Found`], with every registration that was
    /// acknowledged before now. `reserve` is left there unless a reservation is, until this broker registers under the
    /// key or some seconds pass.
    pub fn lookup(&mut self, now: Instant, key: Key, reserve: Option<Json>) -> Ticket {
        let ticket = self.ticket();
        self.directory.lookup(now, ticket, key, reserve);
        self.settle(now);
        ticket
    }

    /// Has [`Output::Changed`] tell of `key`, starting from an empty view. Watches are not counted.
    pub fn watch(&mut self, now: Instant, key: Key) {
        self.directory.watch(key);
        self.settle(now);
    }

    /// Ends the watch of `key`.
    pub fn unwatch(&mut self, key: &Key) {
        self.directory.unwatch(key);
    }

    /// The values of one kind that this broker holds as a rendezvous, or has been one for: the name, owner and value.
    pub fn held(&self, kind: &str) -> Vec<(Arc<str>, BrokerName, Json)> {
        self.directory.held(kind)
    }

    /// The other brokers' values that this one holds as a rendezvous.
    pub fn kept(&self) -> Vec<Kept> {
        self.directory.kept()
    }

    /// Takes back what was [kept](Self::kept) in an earlier run. It comes before any registration.
    pub fn restore(&mut self, now: Instant, kept: &[Kept]) {
        self.directory.restore(now, kept);
        self.settle(now);
    }

    /// Does what is due.
    pub fn tick(&mut self, now: Instant) {
        self.membership.tick(now);
        self.calls.expire(now, &mut self.outputs);
        self.settle(now);
        self.directory.tick(now, |name| self.membership.live(name).map(Identity::run));
        self.settle(now);
    }

    /// When to [`tick`](Self::tick) next. Any input may bring it forward.
    pub fn next_deadline(&self) -> Option<Instant> {
        let deadlines = [self.membership.next_deadline(), self.calls.next_deadline(), self.directory.next_deadline()];
        deadlines.into_iter().flatten().min()
    }

    /// The next output.
    pub fn poll(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    /// Tickets start from the run, so that a late answer to an earlier run matches none.
    fn ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        Ticket((self.identity().run() << 32).wrapping_add(self.last_ticket))
    }

    fn handle(&mut self, now: Instant, from: BrokerName, body: Body, payload: Bytes) {
        match body {
            Body::Membership(message) => self.membership.receive(now, &from, message, &payload),
            Body::Directory(message) => self.directory.receive(now, &from, message),
            Body::Tree(message) => self.outputs.push_back(Output::Tree { from, message, payload }),
            Body::Call { id, name, question } => {
                self.outputs.push_back(Output::Asked { caller: Caller { broker: from, id }, name, question, payload });
            }
            Body::Answer { id, answer } => {
                if self.calls.end(Ticket(id), &from) {
                    self.outputs.push_back(Output::Answered(Ticket(id), answer.map(|json| (json, payload))));
                }
            }
            Body::Unreachable(to) => {
                if self.paths.refused(&to, &from) {
                    self.calls.fail(|callee| *callee == to, "the links to it are broken", &mut self.outputs);
                }
            }
            Body::Knock => self.send_directly(from, Body::Here, Bytes::new()),
            // A message is relayed once at most, so it cannot circle.
            Body::Here | Body::Relay { .. } | Body::Relayed { .. } => {}
        }
    }

    fn send(&mut self, now: Instant, to: BrokerName, body: Body, payload: Bytes) {
        if to == self.name {
            return self.handle(now, to, body, payload);
        }
        match self.paths.detour(&to, &self.name, self.membership.ring()) {
            Some(via) => {
                self.knock(now, &to);
                self.send_directly(via, Body::Relay { to, body: Box::new(body) }, payload);
            }
            None => self.send_directly(to, body, payload),
        }
    }

    /// Tries a broken link now and then, since nothing else may use it.
    fn knock(&mut self, now: Instant, to: &BrokerName) {
        if self.paths.should_knock(now, to) {
            self.send_directly(to.clone(), Body::Knock, Bytes::new());
        }
    }

    fn send_directly(&mut self, to: BrokerName, body: Body, payload: Bytes) {
        self.outputs.push_back(Output::Send { to, message: Message(body), payload });
    }

    /// Passes on what the parts have for each other and for the driver.
    fn settle(&mut self, now: Instant) {
        self.outputs.append(&mut self.membership.outputs);
        if let Some(returned) = self.membership.take_change() {
            let ring = self.membership.ring().clone();
            self.paths.keep(&ring);
            self.calls.fail(|to| !ring.contains(to), "it is down", &mut self.outputs);
            if ring != *self.directory.ring() {
                self.outputs.push_back(Output::Ring(ring.clone()));
            }
            self.directory.rearrange(now, self.membership.identity().run(), ring, returned);
        }
        while let Some((to, message)) = self.directory.post.messages.pop_front() {
            self.send(now, to, Body::Directory(message), Bytes::new());
        }
        self.outputs.append(&mut self.directory.post.outputs);
    }
}
