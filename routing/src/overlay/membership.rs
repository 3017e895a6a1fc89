//! Who is alive. SWIM spreads changes, and whole lists are exchanged where gossip is not enough: on joining, when a
//! member that was declared down is heard from, and when two brokers' digests of their lists differ.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use foca::{Identity as _, OwnedNotification, State};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use serde::{Deserialize, Serialize};
use tidings_model::{BrokerInfo, BrokerState};

use super::{Identity, Output, contacts::Contacts, message::Body, swim::Swim};
use crate::{BrokerName, Ring};

/// How often a digest goes to one member. Lists are compared only after this long without a change.
const COMPARE_PERIOD: Duration = Duration::from_secs(2);
/// The least time between two lists that are sent to one broker unasked.
const LIST_PAUSE: Duration = Duration::from_millis(500);
/// How many members hear of a departure first hand.
const FAREWELLS: usize = 32;

type Member = foca::Member<Identity>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Message {
    /// The payload is a SWIM packet.
    Gossip,
    /// Of the live members. It is answered by a list if the receiver's differs.
    Digest(u64),
    /// The sender's live members, and those of the receiver's, itself included, that the sender holds to be down.
    List {
        sender: Identity,
        members: Vec<Member>,
        answer: bool,
    },
    Leaving(Identity),
    /// The receiver, as the sender has it. Gossip of a suspicion may have died away before the suspect could hear it.
    Suspected(Member),
}

pub(super) struct Membership {
    pub(super) contacts: Contacts,
    pub(super) outputs: VecDeque<Output>,
    swim: Swim,
    random: Xoshiro256PlusPlus,
    /// The others, dead or alive.
    known: BTreeMap<BrokerName, (Identity, BrokerState)>,
    ring: Arc<Ring>,
    /// Since the last [`Self::take_change`]: the members that came, restarted or came back.
    change: Option<BTreeSet<BrokerName>>,
    changed_at: Option<Instant>,
    compare_at: Option<Instant>,
    listed: BTreeMap<BrokerName, Instant>,
    /// Live members that another broker's list has as down, and when to believe it unless they come back.
    doubts: VecDeque<(Instant, Identity)>,
    joined: bool,
    left: bool,
}

impl Membership {
    pub(super) fn new(identity: Identity, fanout: u32, seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        Self {
            contacts: Contacts::default(),
            outputs: VecDeque::new(),
            ring: Arc::new(Ring::new([identity.name().clone()], fanout)),
            swim: Swim::new(identity, random.random()),
            random,
            known: BTreeMap::new(),
            change: None,
            changed_at: None,
            compare_at: None,
            listed: BTreeMap::new(),
            doubts: VecDeque::new(),
            joined: false,
            left: false,
        }
    }

    pub(super) fn identity(&self) -> &Identity {
        self.swim.foca.identity()
    }

    pub(super) fn ring(&self) -> &Arc<Ring> {
        &self.ring
    }

    pub(super) fn has_joined(&self) -> bool {
        self.joined
    }

    pub(super) fn live(&self, name: &str) -> Option<&Identity> {
        self.known.get(name).filter(|(_, state)| *state == BrokerState::Alive).map(|(identity, _)| identity)
    }

    pub(super) fn url_of(&self, name: &str) -> Option<&Arc<str>> {
        let own = Some(self.identity()).filter(|own| *own.name() == name);
        own.or_else(|| self.known.get(name).map(|(identity, _)| identity)).map(Identity::url)
    }

    pub(super) fn brokers(&self) -> Vec<BrokerInfo> {
        let others = self.swim.foca.iter_membership_state().filter_map(|member| {
            let (_, state) = self.known.get(member.id().name())?;
            Some((member.id(), if member.state() == State::Suspect { BrokerState::Suspect } else { *state }))
        });
        let mut brokers: Vec<_> = (others.chain([(self.identity(), BrokerState::Alive)]))
            .map(|(broker, state)| BrokerInfo::new(broker.name().clone(), broker.url().to_string(), state))
            .collect();
        brokers.sort_by(|a, b| a.name.cmp(&b.name));
        brokers
    }

    pub(super) fn take_change(&mut self) -> Option<BTreeSet<BrokerName>> {
        self.change.take()
    }

    pub(super) fn set_url(&mut self, url: &str) {
        let identity = Identity::new(self.identity().name().clone(), url, self.identity().run());
        self.swim = Swim::new(identity, self.random.random());
    }

    pub(super) fn introduce(&mut self, now: Instant, members: impl IntoIterator<Item = Identity>) {
        self.joined = true;
        self.apply(now, members.into_iter().map(Member::alive), false);
    }

    pub(super) fn contacted(&mut self, now: Instant, url: &str, peer: &Identity) {
        if peer.name() == self.identity().name() {
            self.contacts.forget(url);
        } else if !self.left {
            // The search goes on until the peer is a member, since the list may be lost.
            if self.joined && self.live(peer.name()).is_some() {
                self.contacts.give_up(url);
            }
            self.offer_list(now, peer.name());
        }
    }

    pub(super) fn meet(&mut self, now: Instant, peer: &Identity) {
        if self.left || peer.name() == self.identity().name() || self.live(peer.name()) == Some(peer) {
            return;
        }
        self.apply(now, [Member::alive(peer.clone())], true);
        self.swim.run(now, |foca, runtime| foca.gossip(runtime));
        self.collect(now);
        if !self.joined || self.live(peer.name()).is_none() {
            self.offer_list(now, peer.name());
        }
    }

    pub(super) fn leave(&mut self, now: Instant) {
        let others: Vec<_> = self.swim.foca.iter_members().map(|member| member.id().clone()).collect();
        for other in others.iter().take(FAREWELLS) {
            self.send(other.name(), Message::Leaving(self.identity().clone()), Bytes::new());
        }
        self.swim.run(now, |foca, runtime| foca.leave_cluster(runtime));
        self.collect(now);
        others.into_iter().for_each(|other| self.note(now, other, BrokerState::Down));
        self.left = true;
    }

    pub(super) fn receive(&mut self, now: Instant, from: &BrokerName, message: Message, payload: &[u8]) {
        if self.left || from == self.identity().name() {
            return;
        }
        match message {
            Message::Gossip => {
                self.swim.run(now, |foca, runtime| foca.handle_data(payload, runtime));
                self.collect(now);
                let is_sender = |member: &&Member| member.state() == State::Suspect && member.id().name() == from;
                let suspect = self.swim.foca.iter_members().find(is_sender).cloned();
                if let Some(suspect) = suspect {
                    self.send(from, Message::Suspected(suspect), Bytes::new());
                } else if self.live(from).is_none() {
                    self.offer_list(now, from);
                }
            }
            Message::Digest(digest) => {
                if self.is_calm(now) && digest != self.digest() {
                    self.offer_list(now, from);
                }
            }
            Message::List { sender, members, answer } => {
                let (disputed, renewed) = self.merge(now, sender, members);
                if !answer || renewed {
                    self.send_list(from, disputed, true);
                }
            }
            Message::Leaving(identity) if identity.name() == from => {
                self.apply(now, [Member::down(identity.clone())], true);
                if self.live(from).is_none() {
                    // It will call when it is back.
                    self.contacts.give_up(identity.url());
                    self.known.insert(from.clone(), (identity, BrokerState::Left));
                }
            }
            Message::Suspected(member) if member.id() == self.identity() => self.apply(now, [member], true),
            Message::Leaving(_) | Message::Suspected(_) => {}
        }
    }

    pub(super) fn tick(&mut self, now: Instant) {
        if self.left {
            return;
        }
        self.swim.tick(now);
        self.collect(now);
        self.outputs.extend(self.contacts.due(now, self.ring.members().len()).into_iter().map(Output::Contact));
        if self.compare_at.take_if(|at| *at <= now).is_some() {
            self.compare(now);
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let deadlines = [self.swim.next_deadline(), self.contacts.next_deadline(), self.compare_at];
        deadlines.into_iter().flatten().min().filter(|_| !self.left)
    }

    /// Takes in a list. Gives its live members that are down here, and whether this broker had to come back.
    fn merge(&mut self, now: Instant, sender: Identity, members: Vec<Member>) -> (Vec<Member>, bool) {
        let own = self.identity().clone();
        let mut alive = vec![Member::alive(sender)];
        for member in members {
            if member.id().name() != own.name() && member.state() == State::Down {
                // It may only be on the other side of a partition that has just healed.
                self.doubts.push_back((now + COMPARE_PERIOD * 2, member.id().clone()));
            } else if member.id().name() != own.name() {
                alive.push(Member::new(member.id().clone(), member.incarnation(), State::Alive));
            } else if member.state() == State::Down && *member.id() == own {
                self.apply(now, [member], true);
            } else if member.id().win_addr_conflict(&own) {
                // An earlier broker of this name had a clock that was ahead.
                let later = Identity::new(own.name().clone(), own.url(), member.id().run().saturating_add(1));
                self.swim.run(now, |foca, runtime| foca.change_identity(later, runtime));
                self.change.get_or_insert_default();
            }
        }
        // What is news to a newcomer is news to nobody else.
        self.apply(now, alive.iter().cloned(), self.joined);
        if !std::mem::replace(&mut self.joined, true) {
            self.swim.run(now, |foca, runtime| foca.gossip(runtime));
            self.collect(now);
        }
        let disputed = alive.iter().map(Member::id).filter(|member| self.live(member.name()).is_none());
        let disputed: Vec<_> = disputed.cloned().collect();
        disputed.iter().for_each(|member| self.contacts.hasten(now, member.url().clone()));
        (disputed.into_iter().map(Member::down).collect(), *self.identity() != own)
    }

    fn compare(&mut self, now: Instant) {
        while let Some((_, doubted)) = self.doubts.pop_front_if(|(at, _)| *at <= now) {
            self.apply(now, [Member::down(doubted)], true);
        }
        self.listed.retain(|_, at| now < *at + LIST_PAUSE);
        let others = self.swim.foca.num_members();
        let pick = self.random.random_range(0..others.max(1));
        let Some(other) = self.swim.foca.iter_members().nth(pick).map(|member| member.id().clone()) else { return };
        self.compare_at = Some(now + COMPARE_PERIOD);
        if !self.joined {
            self.offer_list(now, other.name());
        } else if self.is_calm(now) {
            self.send(other.name(), Message::Digest(self.digest()), Bytes::new());
        }
    }

    fn is_calm(&self, now: Instant) -> bool {
        self.changed_at.is_none_or(|at| now >= at + COMPARE_PERIOD)
    }

    fn digest(&self) -> u64 {
        self.swim
            .foca
            .iter_members()
            .map(|member| member.id().digest())
            .fold(self.identity().digest(), u64::wrapping_add)
    }

    fn offer_list(&mut self, now: Instant, to: &BrokerName) {
        if self.listed.get(to).is_none_or(|at| now >= *at + LIST_PAUSE) {
            self.listed.insert(to.clone(), now);
            self.send_list(to, Vec::new(), false);
        }
    }

    fn send_list(&mut self, to: &BrokerName, mut members: Vec<Member>, answer: bool) {
        let all = self.swim.foca.iter_membership_state();
        members.extend(all.filter(|member| member.state() != State::Down || member.id().name() == to).cloned());
        self.send(to, Message::List { sender: self.identity().clone(), members, answer }, Bytes::new());
    }

    fn send(&mut self, to: &BrokerName, message: Message, payload: Bytes) {
        let message = super::Message(Body::Membership(message));
        self.outputs.push_back(Output::Send { to: to.clone(), message, payload });
    }

    fn apply(&mut self, now: Instant, members: impl IntoIterator<Item = Member>, spread: bool) {
        self.swim.run(now, |foca, runtime| foca.apply_many(members.into_iter(), spread, runtime));
        self.collect(now);
    }

    fn collect(&mut self, now: Instant) {
        while let Some(notification) = self.swim.next_notification() {
            match notification {
                OwnedNotification::MemberUp(member) => self.note(now, member, BrokerState::Alive),
                OwnedNotification::MemberDown(member) => self.note(now, member, BrokerState::Down),
                OwnedNotification::Rename(_, member) if self.live(member.name()).is_some() => {
                    self.note(now, member, BrokerState::Alive);
                }
                OwnedNotification::Rejoin(_) => self.changed_at = Some(now),
                _ => {}
            }
        }
        while let Some((to, packet)) = self.swim.next_packet() {
            self.send(to.name(), Message::Gossip, packet);
        }
    }

    fn note(&mut self, now: Instant, member: Identity, state: BrokerState) {
        let (name, ring) = (member.name().clone(), Arc::make_mut(&mut self.ring));
        let returned = self.change.get_or_insert_default();
        if state == BrokerState::Alive {
            ring.insert(name.clone());
            returned.insert(name.clone());
            self.known.get(&name).into_iter().for_each(|(earlier, _)| self.contacts.give_up(earlier.url()));
            self.contacts.give_up(member.url());
            self.compare_at.get_or_insert(now + COMPARE_PERIOD);
        } else {
            ring.remove(&name);
            self.contacts.miss(now, member.url().clone());
            if ring.members().len() == 1 {
                self.contacts.rejoin(now);
            }
        }
        self.changed_at = Some(now);
        self.known.insert(name, (member, state));
    }
}
