//! An indexed set of triples, made of parts that are replaced one at a time.
//!
//! A clone shares everything. A change copies only the index's shards and lists that it touches, and only if a clone
//! still has them. Triples come in an order that depends on nothing but themselves.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use oxrdf::{NamedOrBlankNode, Term, Triple, vocab::rdf};

use crate::vocabulary;

const SHARDS: usize = 256;

/// All metadata at one moment. It is cheap to clone.
#[derive(Clone, Default)]
pub struct Graph {
    parts: Arc<HashMap<Arc<Part>, Arc<BTreeSet<Fact>>>>,
    /// By subject, by predicate and by object.
    indexes: [Index; 3],
}

/// Where some of a graph's triples come from. Several parts may have the same triple.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Part {
    /// What users said of the source of this name. What they said of no source is under the empty name.
    Stated(String),
    /// The automatic description of a source.
    Source(String),
    /// The automatic description of a type.
    Type(String),
    /// The dataflows of views.
    Views,
}

/// A term with its hash.
#[derive(Clone)]
pub(crate) struct Node(Arc<(u64, Term)>);

/// A subject, a predicate and an object.
pub(crate) type Fact = Arc<[Node; 3]>;

/// Facts, each with the number of parts that have it.
type Facts = BTreeMap<Fact, u32>;

type Shard = Arc<BTreeMap<Node, Arc<Facts>>>;

#[derive(Clone)]
struct Index(Arc<Vec<Shard>>);

impl Graph {
    /// A graph of these triples.
    pub fn from_triples(triples: impl IntoIterator<Item = Triple>) -> Self {
        let mut graph = Self::default();
        graph.set(Part::Stated(String::new()), triples);
        graph
    }

    /// Replaces a part's triples, and says whether they differ.
    pub fn set(&mut self, part: Part, triples: impl IntoIterator<Item = Triple>) -> bool {
        let new: BTreeSet<Fact> = triples.into_iter().map(|triple| self.fact(triple)).collect();
        let old = self.parts.get(&part).cloned().unwrap_or_default();
        if *old == new {
            return false;
        }
        old.difference(&new).for_each(|fact| self.count(fact, |parts| parts.saturating_sub(1)));
        new.difference(&old).for_each(|fact| self.count(fact, |parts| parts + 1));
        if new.is_empty() {
            Arc::make_mut(&mut self.parts).remove(&part);
        } else {
            Arc::make_mut(&mut self.parts).insert(Arc::new(part), Arc::new(new));
        }
        true
    }

    /// The triples of a part.
    pub(crate) fn part(&self, part: &Part) -> Vec<Triple> {
        self.parts.get(part).into_iter().flat_map(|facts| facts.iter()).filter_map(triple_of).collect()
    }

    /// The name of the source that `term` stands for.
    pub fn source_of(&self, term: &Term) -> Option<String> {
        vocabulary::source_name(iri_of(term)?)
    }

    /// The source and the name of the attribute that `term` stands for.
    pub fn attribute_of(&self, term: &Term) -> Option<(String, String)> {
        vocabulary::attribute_name(iri_of(term)?)
    }

    /// The names of the types that a source publishes, in order.
    pub fn types_of(&self, source: &str) -> Vec<String> {
        let (source, publishes) = (Node::new(vocabulary::source(source)), Node::new(vocabulary::PUBLISHES));
        let facts = self.matching([Some(source), Some(publishes), None]);
        let names: BTreeSet<_> = facts.filter_map(|fact| vocabulary::type_name(iri_of(fact[2].term())?)).collect();
        names.into_iter().collect()
    }

    /// Whether a source's events are the results of a view or a document.
    pub fn is_view(&self, source: &str) -> bool {
        self.contains(&Arc::new([
            Node::new(vocabulary::source(source)),
            Node::new(rdf::TYPE),
            Node::new(vocabulary::DERIVED),
        ]))
    }

    /// Whether a source has an attribute of this name.
    pub fn has_attribute(&self, source: &str, name: &str) -> bool {
        let (owner, attribute) = (vocabulary::source(source), vocabulary::attribute(source, name));
        self.contains(&Arc::new([Node::new(owner), Node::new(vocabulary::ATTRIBUTE), Node::new(attribute)]))
    }

    /// The facts that have the given nodes in their places.
    pub(crate) fn matching(&self, pattern: [Option<Node>; 3]) -> Box<dyn Iterator<Item = &Fact> + '_> {
        let lists = self.indexes.iter().zip(&pattern).filter_map(|(index, node)| Some(index.get(node.as_ref()?)));
        match lists.min_by_key(|list| list.map_or(0, |(_, facts)| facts.len())) {
            None => Box::new(self.indexes[0].0.iter().flat_map(|shard| shard.values()).flat_map(|facts| facts.keys())),
            Some(None) => Box::new(std::iter::empty()),
            Some(Some((_, facts))) => Box::new(facts.keys().filter(move |fact| {
                pattern.iter().zip(fact.iter()).all(|(wanted, node)| wanted.as_ref().is_none_or(|it| it == node))
            })),
        }
    }

    pub(crate) fn contains(&self, fact: &Fact) -> bool {
        self.indexes[0].get(&fact[0]).is_some_and(|(_, facts)| facts.contains_key(fact))
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = (&Part, &BTreeSet<Fact>)> {
        self.parts.iter().map(|(part, facts)| (&**part, &**facts))
    }

    /// Changes how many parts are taken to have a fact. With none it is not in the graph.
    pub(crate) fn count(&mut self, fact: &Fact, change: fn(u32) -> u32) {
        for (index, node) in self.indexes.iter_mut().zip(fact.iter()) {
            let shard = Arc::make_mut(&mut Arc::make_mut(&mut index.0)[node.shard()]);
            let facts = Arc::make_mut(shard.entry(node.clone()).or_default());
            match change(facts.get(fact).copied().unwrap_or(0)) {
                0 => facts.remove(fact),
                parts => facts.insert(fact.clone(), parts),
            };
            if facts.is_empty() {
                shard.remove(node);
            }
        }
    }

    /// A triple as a fact, which shares the nodes that the graph already has.
    pub(crate) fn fact(&self, triple: Triple) -> Fact {
        let nodes = [Node::new(triple.subject), Node::new(triple.predicate), Node::new(triple.object)];
        Arc::new(nodes.map(|node| {
            let known = self.indexes.iter().find_map(|index| index.get(&node));
            known.map_or(node, |(known, _)| known.clone())
        }))
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} parts)", self.parts.len())
    }
}

impl Default for Index {
    fn default() -> Self {
        Self(Arc::new(std::iter::repeat_n(Shard::default(), SHARDS).collect()))
    }
}

impl Index {
    fn get(&self, node: &Node) -> Option<(&Node, &Arc<Facts>)> {
        self.0[node.shard()].get_key_value(node)
    }
}

impl Node {
    pub(crate) fn new(term: impl Into<Term>) -> Self {
        let term: Term = term.into();
        let mut hasher = DefaultHasher::new();
        term.hash(&mut hasher);
        Self(Arc::new((hasher.finish(), term)))
    }

    pub(crate) fn term(&self) -> &Term {
        &self.0.1
    }

    fn shard(&self) -> usize {
        self.0.0 as usize % SHARDS
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl Eq for Node {}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.0);
    }
}

impl Ord for Node {
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other {
            return Ordering::Equal;
        }
        self.0.0.cmp(&other.0.0).then_with(|| self.term().to_string().cmp(&other.term().to_string()))
    }
}

impl PartialOrd for Node {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

pub(crate) fn triple_of(fact: &Fact) -> Option<Triple> {
    let subject: NamedOrBlankNode = match fact[0].term().clone() {
        Term::NamedNode(node) => node.into(),
        Term::BlankNode(node) => node.into(),
        Term::Literal(_) => return None,
    };
    let Term::NamedNode(predicate) = fact[1].term().clone() else { return None };
    Some(Triple::new(subject, predicate, fact[2].term().clone()))
}

pub(crate) fn iri_of(term: &Term) -> Option<&str> {
    match term {
        Term::NamedNode(node) => Some(node.as_str()),
        _ => None,
    }
}

/// The bytes of a term's text.
pub(crate) fn size_of_term(term: &Term) -> usize {
    match term {
        Term::NamedNode(node) => node.as_str().len(),
        Term::BlankNode(node) => node.as_str().len(),
        Term::Literal(literal) => {
            literal.value().len() + literal.language().unwrap_or(literal.datatype().as_str()).len()
        }
    }
}
