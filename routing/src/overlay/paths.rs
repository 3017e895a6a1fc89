//! The ways around broken links. A detour is kept while it works, since each change of path may reorder messages.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use crate::{BrokerName, Ring};

const KNOCK_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Paths {
    cuts: BTreeMap<BrokerName, Cut>,
}

struct Cut {
    via: Option<BrokerName>,
    /// Members that have no link to it either.
    refused: BTreeSet<BrokerName>,
    knock_at: Instant,
}

impl Paths {
    pub(super) fn cut(&mut self, now: Instant, peer: &BrokerName) {
        self.cuts.entry(peer.clone()).or_insert(Cut { via: None, refused: BTreeSet::new(), knock_at: now });
    }

    pub(super) fn mend(&mut self, peer: &BrokerName) {
        self.cuts.remove(peer);
    }

    pub(super) fn is_cut(&self, peer: &BrokerName) -> bool {
        self.cuts.contains_key(peer)
    }

    pub(super) fn has_detour(&self, peer: &BrokerName) -> bool {
        self.via(peer).is_some_and(|via| !self.is_cut(via))
    }

    pub(super) fn goes_through(&self, to: &BrokerName, member: &BrokerName) -> bool {
        self.via(to) == Some(member)
    }

    fn via(&self, to: &BrokerName) -> Option<&BrokerName> {
        self.cuts.get(to)?.via.as_ref()
    }

    /// Forgets the brokers that are no longer alive.
    pub(super) fn keep(&mut self, ring: &Ring) {
        self.cuts.retain(|peer, _| ring.contains(peer));
        for cut in self.cuts.values_mut() {
            cut.via.take_if(|via| !ring.contains(via));
        }
    }

    /// A message from `origin` has come through `via`, which is therefore a way back.
    pub(super) fn relayed(&mut self, origin: &BrokerName, via: &BrokerName) {
        if let Some(cut) = self.cuts.get_mut(origin) {
            cut.via.get_or_insert_with(|| via.clone());
        }
    }

    /// `via` cannot reach `to`. Gives whether it was the detour in use.
    pub(super) fn refused(&mut self, to: &BrokerName, via: &BrokerName) -> bool {
        let Some(cut) = self.cuts.get_mut(to) else { return false };
        cut.via.take_if(|current| current == via).map(|via| cut.refused.insert(via)).is_some()
    }

    pub(super) fn should_knock(&mut self, now: Instant, to: &BrokerName) -> bool {
        let due = self.cuts.get_mut(to).filter(|cut| cut.knock_at <= now);
        due.map(|cut| cut.knock_at = now + KNOCK_INTERVAL).is_some()
    }

    /// The member through which to reach `to`; none if the link is whole, or nobody could help.
    pub(super) fn detour(&mut self, to: &BrokerName, own: &BrokerName, ring: &Ring) -> Option<BrokerName> {
        let cut = self.cuts.get(to)?;
        if let Some(via) = cut.via.as_ref().filter(|via| !self.is_cut(via)) {
            return Some(via.clone());
        }
        // Each broker starts from its own place in the ring, which spreads the relaying.
        let after = ring.members().skip_while(|name| *name != own);
        let helpers = after.chain(ring.members().take_while(|name| *name != own));
        let mut helpers = helpers.filter(|name| *name != own && !self.is_cut(name)).peekable();
        let first = helpers.peek().copied()?;
        let untried = helpers.find(|name| !cut.refused.contains(*name)).cloned();
        let via = untried.clone().unwrap_or_else(|| first.clone());
        let cut = self.cuts.get_mut(to)?;
        if untried.is_none() {
            cut.refused.clear();
        }
        Some(cut.via.insert(via).clone())
    }
}
