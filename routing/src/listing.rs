//! What the network knows of a type, and which of its sources a filter has to ask.
//!
//! Each broker registers a [`TypeRecord`] at the type's rendezvous. Whoever merges the same records, in any order, gets
//! the same [`Listing`].

use std::{cmp::Reverse, collections::BTreeMap, ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};
use tidings_model::{
    AdvertisementInfo, EventType, SourceKind, SourceName, Timestamp, VersionId,
    filter::{BoundFilter, Filter, attr},
};

use crate::{
    BrokerName,
    planner::{MAX_REPUBLISHERS, Republisher, Via},
};

/// What one broker knows of a type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TypeRecord {
    /// The versions of the type and of its subtypes, oldest first.
    pub versions: Vec<EventType>,
    /// The last word that it has heard on each source's advertisement of the type itself.
    pub advertisements: Vec<Advertised>,
    /// Its logs that may have events of the type or of a subtype.
    pub holdings: Vec<Holding>,
    /// Its republishers of the type.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub republishers: Vec<Republisher>,
}

/// An advertisement, or its withdrawal. Of those for one source, the greatest counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Advertised {
    /// None if any publisher may use it.
    pub source: Option<SourceName>,
    /// When it was made. It is later than the one that it replaces, whatever the clocks say.
    pub stamp: Timestamp,
    /// None once it is withdrawn.
    pub version: Option<VersionId>,
    /// A filter that all of the source's events of the type satisfy.
    pub predicate: Option<String>,
}

/// One broker's log of a source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holding {
    /// The source.
    pub source: SourceName,
    /// What feeds it.
    pub kind: SourceKind,
    /// The holder with the highest is the source's home.
    pub epoch: u64,
    /// Each event of the type in this log satisfies one of these. None if that is not promised.
    pub predicates: Option<Vec<String>>,
}

/// Every broker's record of a type, merged.
#[derive(Debug, Default)]
pub struct Listing {
    /// The versions of the type and of its subtypes.
    pub versions: Vec<EventType>,
    /// Those in force, oldest first. So the last is the type's current definition.
    pub advertisements: Vec<AdvertisementInfo>,
    /// The sources that may have events of it, by name.
    pub sources: Plan,
    /// Its republishers, each with its broker.
    pub republishers: Vec<(BrokerName, Republisher)>,
    /// For each source, its predicates bound to each version in turn; none if it can never be pruned.
    promises: Vec<Option<Vec<Vec<BoundFilter>>>>,
}

/// Sources to read, by name.
pub type Plan = Arc<[Arc<Holders>]>;

/// Where a source's events are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holders {
    /// The source.
    pub source: SourceName,
    /// Its home, then its earlier homes from the latest back. Never empty.
    pub brokers: Vec<BrokerName>,
    /// The brokers did not get it from one database, so they hold different events under the one name.
    pub clash: bool,
    /// Each event satisfies one of these. None if that is not promised.
    pub predicates: Option<Vec<String>>,
    /// Those that may serve it, best first. Only a [route](Listing::route) has any.
    pub republishers: Vec<Via>,
}

impl Holders {
    /// The broker that the source appends to.
    pub fn home(&self) -> &BrokerName {
        &self.brokers[0]
    }
}

impl Listing {
    /// Merges each broker's record.
    pub fn merge<'a>(records: impl IntoIterator<Item = (&'a BrokerName, &'a TypeRecord)>) -> Self {
        let records: BTreeMap<_, _> = records.into_iter().collect();
        let mut seen = std::collections::HashSet::new();
        let versions = records.values().flat_map(|record| &record.versions);
        let versions: Vec<_> = versions.filter(|version| seen.insert(version.version())).cloned().collect();

        let mut advertised = latest(records.values().flat_map(|record| &record.advertisements));
        advertised.sort_by_key(|one| one.stamp);
        let in_force =
            |Advertised { source, version, predicate, .. }| Some(AdvertisementInfo::new(source, version?, predicate));

        let mut holdings = BTreeMap::<_, Vec<_>>::new();
        for (&broker, record) in &records {
            record.holdings.iter().for_each(|one| holdings.entry(&one.source).or_default().push((broker, one)));
        }
        let sources: Plan = holdings.into_values().map(holders).map(Arc::new).collect();
        let promises = sources.iter().map(|source| bound(source.predicates.as_ref()?, &versions)).collect();
        let republishers = records
            .iter()
            .flat_map(|(&broker, record)| record.republishers.iter().map(|one| (broker.clone(), one.clone())));
        let republishers = republishers.take(MAX_REPUBLISHERS).collect();
        Self {
            versions,
            advertisements: advertised.into_iter().filter_map(in_force).collect(),
            sources,
            republishers,
            promises,
        }
    }

    pub(crate) fn holders(&self, source: &SourceName) -> Option<&Holders> {
        self.sources.binary_search_by(|one| one.source.cmp(source)).ok().map(|place| &*self.sources[place])
    }

    /// The type's definition, if it is advertised.
    pub fn current(&self) -> Option<&EventType> {
        let version = self.advertisements.last()?.version;
        self.versions.iter().find(|one| one.version() == version)
    }

    /// The sources to ask: all but those whose predicates or names contradict `filter` in every version.
    pub fn plan(&self, filter: Option<&Filter>) -> Plan {
        let by_name = filter.is_some_and(|filter| filter.as_str().contains("_source"));
        let sole_source = filter.and_then(Filter::sole_source);
        let filter = filter.filter(|_| by_name || self.promises.iter().any(Option::is_some));
        let bind = |filter: &Filter| self.versions.iter().map(|version| filter.bind(version).ok()).collect();
        let Some::<Vec<_>>(filters) = filter.and_then(bind) else { return self.sources.clone() };
        let may_match = |predicates: &Vec<Vec<BoundFilter>>| {
            predicates.iter().any(|predicate| predicate.iter().zip(&filters).any(|(one, other)| one.overlaps(other)))
        };
        let places = self.places_of(sole_source);
        let listed = self.sources[places.clone()].iter().zip(&self.promises[places]);
        let asked = listed.filter(|(_, own)| own.as_ref().is_none_or(may_match));
        let is_named = |holders: &&Arc<Holders>| {
            !by_name
                || bound(&[attr("_source").eq(&*holders.source).to_string()], &self.versions)
                    .as_ref()
                    .is_none_or(may_match)
        };
        asked.map(|(source, _)| source).filter(is_named).cloned().collect()
    }

    /// The sources that are worth testing for a filter that requires `_source` to be this. Each test takes a proof.
    fn places_of(&self, sole_source: Option<&str>) -> Range<usize> {
        match sole_source.filter(|_| !self.versions.is_empty() && !self.versions.iter().any(EventType::hides_source)) {
            Some(name) => {
                self.sources.binary_search_by(|one| str::cmp(&one.source, name)).map_or(0..0, |at| at..at + 1)
            }
            None => 0..self.sources.len(),
        }
    }
}

impl PartialEq for Listing {
    fn eq(&self, other: &Self) -> bool {
        self.versions == other.versions
            && self.advertisements == other.advertisements
            && self.sources == other.sources
            && self.republishers == other.republishers
    }
}

/// The last word on each source, withdrawals included.
pub fn latest<'a>(advertisements: impl IntoIterator<Item = &'a Advertised>) -> Vec<Advertised> {
    let mut by_source = BTreeMap::new();
    for one in advertisements {
        let kept = by_source.entry(&one.source).or_insert(one);
        *kept = one.max(kept);
    }
    by_source.into_values().cloned().collect()
}

fn holders(mut holdings: Vec<(&BrokerName, &Holding)>) -> Holders {
    holdings.sort_by_key(|(broker, holding)| (Reverse(holding.epoch), *broker));
    let clash = holdings.len() > 1 && holdings.iter().any(|(_, holding)| holding.kind != SourceKind::Database);
    let predicates = holdings.iter().map(|(_, holding)| holding.predicates.clone()).collect::<Option<Vec<_>>>();
    let predicates = predicates.map(|each| std::collections::BTreeSet::from_iter(each.concat()).into_iter().collect());
    let brokers = holdings.iter().map(|(broker, _)| (*broker).clone()).collect();
    Holders { source: holdings[0].1.source.clone(), brokers, clash, predicates, republishers: Vec::new() }
}

fn bound(predicates: &[String], versions: &[EventType]) -> Option<Vec<Vec<BoundFilter>>> {
    let each = |text: &String| {
        let predicate = Filter::parse(text).ok()?;
        versions.iter().map(|version| predicate.bind(version).ok()).collect()
    };
    predicates.iter().map(each).collect::<Option<_>>().filter(|_| !versions.is_empty())
}
