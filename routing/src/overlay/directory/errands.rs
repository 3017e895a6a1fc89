//! Registrations and lookups under way. Each waits for all of a key's rendezvous, then settles for most of them, so a
//! lookup hears from at least one that acknowledged any earlier registration.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{Directory, Key, Reservation, View, message::Message};
use crate::{
    BrokerName,
    overlay::{Json, Output, Ticket},
    ring::RENDEZVOUS_WIDTH,
};

/// How long an errand waits for the last rendezvous, and before it first asks again.
const PATIENCE: Duration = Duration::from_millis(250);
/// How long it waits at all. By then a dead rendezvous has been replaced.
const DEADLINE: Duration = Duration::from_secs(4);
const CHECK_PERIOD: Duration = Duration::from_millis(50);
/// For this long after the ring changes, entries may not have reached new rendezvous, so lookups ask more brokers.
const HANDOVER: Duration = Duration::from_secs(3);

pub(super) struct Errand {
    key: Key,
    task: Task,
    tickets: Vec<Ticket>,
    began: Instant,
    retry_at: Instant,
    /// The nearest first, so the rendezvous lead.
    asked: Vec<BrokerName>,
    answers: BTreeMap<BrokerName, Option<Reservation>>,
}

#[derive(PartialEq)]
pub(super) enum Task {
    Register,
    Lookup,
    Reserve(Json),
}

impl Directory {
    pub(super) fn begin(&mut self, now: Instant, key: Key, task: Task, tickets: Vec<Ticket>) {
        let Some(&Ticket(id)) = tickets.first() else { return };
        if task == Task::Lookup {
            self.queued.insert(key.clone(), Vec::new());
        }
        let (retry_at, asked, answers) = (now + PATIENCE, Vec::new(), BTreeMap::new());
        self.errands.insert(id, Errand { key, task, tickets, began: now, retry_at, asked, answers });
        self.check_at.get_or_insert(now + CHECK_PERIOD);
        self.pursue(now, id);
    }

    pub(super) fn answered(&mut self, now: Instant, id: u64, from: &BrokerName, reservation: Option<Reservation>) {
        if let Some(errand) = self.errands.get_mut(&id) {
            errand.answers.insert(from.clone(), reservation);
            self.pursue(now, id);
        }
    }

    pub(super) fn check_errands(&mut self, now: Instant) {
        self.errands.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.pursue(now, id));
        self.check_at = (!self.errands.is_empty()).then_some(now + CHECK_PERIOD);
    }

    /// Asks `to` for its part in an errand.
    pub(super) fn ask(&mut self, id: u64, to: &BrokerName) {
        let Some(Errand { key, task, .. }) = self.errands.get(&id) else { return };
        let (key, errand) = (key.clone(), Some(id));
        let have = self.mirrors.get(&key).and_then(|mirror| mirror.stamp(to));
        let message = match (task, self.own.get(&key)) {
            (Task::Register, Some(own)) => Message::Put { key, entry: own.entry.clone(), orphaned_seconds: 0, errand },
            (Task::Reserve(value), _) => Message::Ask { key, have, reserve: Some(value.clone()), errand },
            _ => Message::Ask { key, have, reserve: None, errand },
        };
        self.post.send(to, message);
    }

    /// Ends the errand if it can, and otherwise asks whoever is due to be asked.
    fn pursue(&mut self, now: Instant, id: u64) {
        let Some(errand) = self.errands.get_mut(&id) else { return };
        let wide = errand.task != Task::Register && self.changed_at.is_some_and(|at| now < at + HANDOVER);
        let nearest = self.ring.nearest(&errand.key.name, RENDEZVOUS_WIDTH * if wide { 3 } else { 1 });
        let asked = std::mem::replace(&mut errand.asked, nearest);
        let silent = errand.asked.iter().filter(|broker| !errand.answers.contains_key(*broker));
        let mut silent: Vec<_> = silent.cloned().collect();
        let waited = now - errand.began;
        if silent.is_empty() || waited >= DEADLINE || (waited >= PATIENCE && errand.has_quorum()) {
            return self.end(now, id);
        }
        if now >= errand.retry_at {
            errand.retry_at = now + (waited / 2).max(PATIENCE);
        } else {
            silent.retain(|broker| !asked.contains(broker));
        }
        silent.iter().for_each(|broker| self.ask(id, broker));
    }

    fn end(&mut self, now: Instant, id: u64) {
        let Some(errand) = self.errands.remove(&id) else { return };
        if self.errands.is_empty() {
            self.check_at = None;
        }
        if errand.task == Task::Register {
            return self.post.outputs.extend(errand.tickets.into_iter().map(Output::Registered));
        }
        let view = View {
            values: self.mirrors.get(&errand.key).map(|mirror| mirror.view.values.clone()).unwrap_or_default(),
            reservation: errand.asked.iter().find_map(|broker| errand.answers.get(broker)?.clone()),
            partial: !errand.has_quorum(),
        };
        self.post.outputs.extend(errand.tickets.into_iter().map(|ticket| Output::Found(ticket, view.clone())));
        if errand.task == Task::Lookup {
            let next = self.queued.remove(&errand.key).unwrap_or_default();
            self.begin(now, errand.key, Task::Lookup, next);
        }
    }
}

impl Errand {
    fn has_quorum(&self) -> bool {
        let rendezvous = &self.asked[..self.asked.len().min(RENDEZVOUS_WIDTH)];
        let has_answered = |broker: &&BrokerName| self.answers.contains_key(*broker);
        // Rivals may reach the rendezvous in different orders, so the nearest alone decides between them.
        let decided = !matches!(self.task, Task::Reserve(_)) || rendezvous.first().as_ref().is_some_and(has_answered);
        decided && rendezvous.iter().filter(has_answered).count() * 2 > rendezvous.len()
    }
}
