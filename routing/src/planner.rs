//! Which republishers may serve a filter, source by source.
//!
//! A cursor has one position for each source, and a source comes by one way at a time. So a plan has no duplicates and
//! keeps order, whatever it chooses. It is complete because a republisher is chosen only where it is proven to keep
//! every event that the filter could select from that source.

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tidings_model::{
    EventType, SourceName,
    filter::{BoundFilter, Filter, attr},
};

use crate::{
    BrokerName, Root,
    listing::{Holders, Listing, Plan},
};

/// How many republishers of one type are considered.
pub const MAX_REPUBLISHERS: usize = 64;
/// How many sources are compared for overlaps, and how many pairs are reported.
const OVERLAPS: (usize, usize) = (256, 100);

/// A republisher, as its broker lists it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Republisher {
    /// Its name.
    pub name: SourceName,
    /// It keeps the events that this selects.
    pub filter: Option<String>,
    /// It has caught up with its sources once.
    pub ready: bool,
}

/// A republisher that may serve one source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Via {
    /// Its broker.
    pub broker: BrokerName,
    /// Its name.
    pub name: SourceName,
    /// A hash of what the choice rests on. A republisher that knows otherwise does not serve.
    pub basis: u64,
}

/// Whom a plan is for.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    /// The broker, by which load is spread.
    pub broker: &'a BrokerName,
    /// The republisher there, if the plan is to feed one.
    pub republisher: Option<&'a SourceName>,
}

/// A filter bound to each version in turn.
type Bound = Vec<BoundFilter>;

impl Via {
    /// Its live stream.
    pub(crate) fn root(&self) -> Root {
        Root::Republisher(self.broker.clone(), self.name.clone())
    }
}

impl Listing {
    /// The [plan](Self::plan) of a filter, with the republishers that may serve each source, best first.
    ///
    /// A republisher's *rank* for a source is how many cover it there, so the most general has the lowest. One feeds
    /// only from a lower rank, which rules out cycles even where covering is not found to be transitive.
    pub fn route(&self, filter: Option<&Filter>, asker: Asker<'_>) -> Plan {
        let plan = self.plan(filter);
        if self.versions.is_empty() || !self.republishers.iter().any(|(_, one)| one.ready) {
            return plan;
        }
        let kept: Vec<_> = self.republishers.iter().map(|(_, one)| self.bind(one.filter.as_deref(), None)).collect();
        let mut chosen = HashMap::new();
        let routed = plan.iter().map(|holders| {
            let choose = || self.choose(filter.map(Filter::as_str), holders.predicates.as_deref(), &kept, asker);
            let via = |&place: &usize| {
                let (broker, Republisher { name, filter, .. }) = &self.republishers[place];
                Via { broker: broker.clone(), name: name.clone(), basis: self.basis(holders, filter.as_deref()) }
            };
            let republishers = chosen.entry(&holders.predicates).or_insert_with(choose).iter().map(via).collect();
            if holders.clash { holders.clone() } else { Arc::new(Holders { republishers, ..(**holders).clone() }) }
        });
        routed.collect()
    }

    /// A hash of all that decides whether a republisher with `filter` covers some other filter in this source.
    pub(crate) fn basis(&self, holders: &Holders, filter: Option<&str>) -> u64 {
        let mut versions: Vec<_> = self.versions.iter().map(EventType::version).collect();
        versions.sort();
        hash(&(versions, &holders.predicates, holders.clash, filter))
    }

    /// Pairs of sources that have predicates, and may yet both have events of one key.
    pub fn overlaps(&self, plan: &Plan) -> Vec<[SourceName; 2]> {
        let Some((version, first)) = self.current().and_then(|one| Some((one, one.key().first()?))) else {
            return Vec::new();
        };
        let keys = |holders: &Holders| {
            let on_key = |text: &String| Filter::parse(text).ok().and_then(|filter| filter.on_key(version));
            let each = holders.predicates.as_ref()?.iter().map(|text| on_key(text).unwrap_or_else(|| "true".into()));
            let text = both(Some(&attr(first).is_not_null().to_string()), Some(&each.collect::<Vec<_>>()));
            Some((holders.source.clone(), Filter::parse(&text).ok()?.bind(version).ok()?))
        };
        let all: Vec<_> = plan.iter().filter_map(|holders| keys(holders)).take(OVERLAPS.0).collect();
        let pairs = all.iter().enumerate().flat_map(|(at, one)| all[at + 1..].iter().map(move |other| (one, other)));
        let overlapping = pairs.filter(|(one, other)| one.1.overlaps(&other.1));
        overlapping.map(|(one, other)| [one.0.clone(), other.0.clone()]).take(OVERLAPS.1).collect()
    }

    /// The places of the republishers that serve `filter` in a source with these predicates.
    fn choose(
        &self,
        filter: Option<&str>,
        predicates: Option<&[String]>,
        kept: &[Option<Bound>],
        asker: Asker<'_>,
    ) -> Vec<usize> {
        let covering = |filter: Option<&str>| -> Vec<usize> {
            let Some(wanted) = self.bind(filter, predicates).or_else(|| self.bind(filter, None)) else {
                return Vec::new();
            };
            let covers = |kept: &Bound| kept.iter().zip(&wanted).all(|(wide, narrow)| wide.covers(narrow));
            let is_enough = |&place: &usize| {
                let own = self.republishers[place].1.filter.as_deref();
                own.is_none() || own == filter || kept[place].as_ref().is_some_and(covers)
            };
            (0..kept.len()).filter(is_enough).collect()
        };
        let candidates = covering(filter);
        let is_asker = |&place: &usize| {
            let (broker, one) = &self.republishers[place];
            broker == asker.broker && Some(&one.name) == asker.republisher
        };
        // Nobody feeds from a republisher that is not listed, so that may feed from any.
        let own_rank = if candidates.iter().any(is_asker) { candidates.len() } else { usize::MAX };
        let ranked = candidates.into_iter().filter(|&place| self.republishers[place].1.ready).map(|place| {
            let Republisher { name, filter, .. } = &self.republishers[place].1;
            (covering(filter.as_deref()).len(), hash(&(asker.broker, name)), place)
        });
        let mut ranked: Vec<_> = ranked.filter(|(rank, ..)| *rank < own_rank).collect();
        ranked.sort();
        ranked.into_iter().map(|(.., place)| place).collect()
    }

    fn bind(&self, filter: Option<&str>, predicates: Option<&[String]>) -> Option<Bound> {
        let filter = Filter::parse(&both(filter, predicates)).ok()?;
        self.versions.iter().map(|version| filter.bind(version).ok()).collect()
    }
}

/// The text that selects what `filter` and any of `predicates` do. Each part may end in a comment.
fn both(filter: Option<&str>, predicates: Option<&[String]>) -> String {
    let any = predicates.map_or_else(|| "true".into(), |all| all.join("\n) OR ("));
    format!("({}\n) AND (({any}\n))", filter.unwrap_or("true"))
}

/// The same at every broker.
fn hash(value: &impl Serialize) -> u64 {
    let digest = Sha256::digest(serde_json::to_vec(value).expect("it is plain data"));
    u64::from_le_bytes(digest[..8].try_into().expect("a digest is longer"))
}
