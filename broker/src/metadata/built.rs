//! The graph, and what it was made from. Only the parts whose origin has changed are described again.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use tidings_metadata::{
    Graph, Part, describe_source, describe_type,
    oxrdf::{Triple, vocab::rdf},
    read_stored, vocabulary,
};
use tidings_model::{EventType, SourceKind};
use tidings_routing::{
    BrokerName,
    listing::{Listing, TypeRecord},
};

use crate::replica::{Mark, Replica};

/// How long a broker's record of a type stands though neither it nor a rendezvous has answered with it.
const GRACE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Built {
    graph: Graph,
    /// Whether the graph has changed since [`Self::settle`] last said so.
    changed: bool,
    mark: Mark,
    /// The sources that have metadata.
    stated: BTreeSet<String>,
    survey: u64,
    /// By type and broker, with when each was last seen.
    records: BTreeMap<String, BTreeMap<BrokerName, (TypeRecord, Instant)>>,
    types: BTreeSet<String>,
    /// The types that each source publishes, by name.
    published: BTreeMap<String, Vec<EventType>>,
    /// The sources of views and documents. Such a name is never another source's.
    derived: BTreeSet<String>,
}

impl Built {
    pub(super) fn graph(&self) -> Graph {
        self.graph.clone()
    }

    /// Takes what a survey of the listings found, unless one that began later has been taken.
    pub(super) fn take_records(&mut self, survey: u64, found: Vec<(String, BrokerName, TypeRecord)>) {
        if survey < self.survey {
            return;
        }
        let (now, mut differs) = (Instant::now(), false);
        self.survey = survey;
        for (type_name, broker, record) in found {
            let records = self.records.entry(type_name).or_default();
            differs |= records.get(&broker).is_none_or(|(known, _)| *known != record);
            records.insert(broker, (record, now));
        }
        self.records.retain(|_, records| {
            let before = records.len();
            records.retain(|_, (_, seen)| now - *seen < GRACE);
            differs |= records.len() < before;
            !records.is_empty()
        });
        if differs {
            self.describe_listings();
        }
    }

    /// Takes what has arrived in the replica. It says whether the graph has changed since the last call.
    pub(super) fn settle(&mut self, replica: &Replica) -> bool {
        let (statements, mark) = replica.after(self.mark, usize::MAX);
        self.mark = mark;
        for statement in statements {
            let source = &statement.name;
            let triples = read_stored(statement.text.as_deref().unwrap_or_default()).unwrap_or_else(|error| {
                tracing::warn!("cannot read the stored metadata of {source:?}: {error}");
                Vec::new()
            });
            self.changed |= self.graph.set(Part::Stated(source.clone()), triples);
            if statement.text.is_some() && !source.is_empty() {
                self.stated.insert(source.clone());
            } else {
                self.stated.remove(source);
            }
            self.describe(source);
        }
        std::mem::take(&mut self.changed)
    }

    fn describe_listings(&mut self) {
        let (mut types, mut published) = (BTreeSet::new(), BTreeMap::<String, Vec<EventType>>::new());
        let mut found = Vec::new();
        for (name, records) in &self.records {
            let listing = Listing::merge(records.iter().map(|(broker, (record, _))| (broker, record)));
            let Some(current) = listing.current() else { continue };
            self.changed |= self.graph.set(Part::Type(name.clone()), describe_type(current));
            types.insert(name.clone());
            let derived =
                records.values().flat_map(|(record, _)| &record.holdings).filter(|held| held.kind == SourceKind::View);
            found.extend(
                derived.map(|held| held.source.to_string()).filter(|source| self.derived.insert(source.clone())),
            );
            let mut versions: BTreeMap<_, _> = listing.sources.iter().map(|held| (&held.source, current)).collect();
            for advertisement in &listing.advertisements {
                let version = listing.versions.iter().find(|version| version.version() == advertisement.version);
                versions.extend(advertisement.source.as_ref().zip(version));
            }
            for (source, version) in versions {
                published.entry(source.to_string()).or_default().push(version.clone());
            }
        }
        for gone in self.types.difference(&types) {
            self.changed |= self.graph.set(Part::Type(gone.clone()), []);
        }
        let differs = |source: &&String| self.published.get(*source) != published.get(*source);
        let sources: BTreeSet<String> =
            self.published.keys().chain(published.keys()).filter(differs).cloned().chain(found).collect();
        (self.types, self.published) = (types, published);
        sources.iter().for_each(|source| self.describe(source));
    }

    fn describe(&mut self, source: &str) {
        let mut triples = match self.published.get(source) {
            Some(types) => describe_source(source, types),
            None if self.stated.contains(source) => describe_source(source, &[]),
            None => Vec::new(),
        };
        if !triples.is_empty() && self.derived.contains(source) {
            triples.push(Triple::new(vocabulary::source(source), rdf::TYPE, vocabulary::DERIVED));
        }
        self.changed |= self.graph.set(Part::Source(source.into()), triples);
    }
}
