//! Operators as triples, and changed triples as wishes for operators.

use std::collections::{BTreeMap, BTreeSet};

use tidings_metadata::{
    oxrdf::{
        Literal, NamedNode, NamedOrBlankNode, Term, Triple,
        vocab::{rdf, xsd},
    },
    vocabulary::{self, NAME, NAMESPACE, term},
};
use tidings_model::{Refusal, RefusalCode, SourceName};
use tidings_routing::BrokerName;
use tidings_views::{
    Query,
    dataflow::{self, OUTPUT, Operator},
};

use crate::refusal::invalid;

/// What an update does to one operator.
#[derive(Default)]
pub(super) struct Effect {
    inputs: Changed,
    filters: Changed,
}

#[derive(Default)]
struct Changed {
    removed: Vec<Term>,
    added: Vec<Term>,
}

/// What an operator is to have. The names are not looked up yet.
pub(super) enum Wish {
    Filter(Option<String>),
    View(String),
    /// And perhaps one source of it.
    Type(String, Option<String>),
    /// And the type that the scan reads now.
    Source(String, String),
}

/// Each view has its owner, and its query if the owner has answered. It blocks.
pub(super) fn describe(views: &[(SourceName, BrokerName, Option<String>)]) -> Vec<Triple> {
    let (names, mut triples) = (views.iter().map(|view| &*view.0).collect::<BTreeSet<&str>>(), Vec::new());
    let text = |text: &str| Term::from(Literal::new_simple_literal(text));
    for (name, owner, query) in views {
        let view = vocabulary::view(name);
        let node = |operator: &str| NamedNode::new_unchecked(format!("{}/{operator}", view.as_str()));
        triples.push(Triple::new(view.clone(), rdf::TYPE, term("View")));
        triples.push(Triple::new(view.clone(), NAME, text(name)));
        triples.push(Triple::new(view.clone(), term("owner"), text(owner)));
        let Some(query) = query.as_deref().and_then(|query| Query::parse(query).ok()) else { continue };
        triples.push(Triple::new(view.clone(), term("query"), text(query.as_str())));
        triples.push(Triple::new(view.clone(), term("output"), node(OUTPUT)));
        for operator in dataflow::operators(&query) {
            let own = node(&operator.name);
            triples.push(Triple::new(view.clone(), term("operator"), own.clone()));
            triples.push(Triple::new(own.clone(), rdf::TYPE, term(operator.kind)));
            let mut state = |predicate, object: Term| triples.push(Triple::new(own.clone(), term(predicate), object));
            operator.inputs.iter().for_each(|input| state("input", node(input).into()));
            if let Some(type_name) = &operator.type_name {
                state("reads", vocabulary::event_type(type_name).into());
                match &operator.source {
                    _ if !operator.inputs.is_empty() => {}
                    Some(source) => state("input", vocabulary::source(source).into()),
                    None if names.contains(type_name.as_str()) => state("input", vocabulary::view(type_name).into()),
                    None => state("input", vocabulary::event_type(type_name).into()),
                }
            }
            operator.filter.iter().for_each(|filter| state("filter", text(filter)));
            operator.text.iter().for_each(|own| state("text", text(own)));
        }
    }
    triples
}

/// Sorts changed triples by view and operator. It refuses all but inputs and filters.
pub(super) fn effects(
    removed: Vec<Triple>,
    added: Vec<Triple>,
) -> Result<BTreeMap<String, BTreeMap<String, Effect>>, Refusal> {
    let mut views = BTreeMap::<String, BTreeMap<String, Effect>>::new();
    for (triples, is_added) in [(removed, false), (added, true)] {
        for Triple { subject, predicate, object } in triples {
            let iri = if let NamedOrBlankNode::NamedNode(node) = &subject { node.as_str() } else { "" };
            let property = predicate.as_str().strip_prefix(NAMESPACE).filter(|own| ["input", "filter"].contains(own));
            let (Some(view), Some((_, operator)), Some(property)) =
                (vocabulary::view_name(iri), iri.split_once('/'), property)
            else {
                return Err(invalid(format!(
                    "cannot change {} of {}: only an operator's t:input and t:filter can be changed; for anything else, \
                     put or delete the view",
                    brief(&predicate),
                    brief(&subject)
                )));
            };
            let effect = views.entry(view).or_default().entry(operator.into()).or_default();
            let changed = if property == "input" { &mut effect.inputs } else { &mut effect.filters };
            if is_added { changed.added.push(object) } else { changed.removed.push(object) }
        }
    }
    Ok(views)
}

/// What the effects come to for a view that has these operators now, by operator.
pub(super) fn wishes(
    operators: &[Operator],
    effects: BTreeMap<String, Effect>,
) -> Result<Vec<(String, Wish)>, Refusal> {
    let mut wishes = Vec::new();
    for (name, Effect { inputs, filters }) in effects {
        let Some(operator) = operators.iter().find(|one| one.name == name) else {
            let names: Vec<_> = operators.iter().map(|one| one.name.as_str()).collect();
            return Err(invalid(format!("it has no operator {}; it has {}", brief(&name), names.join(", "))));
        };
        if !inputs.is_empty() {
            wishes.push((name.clone(), input(operator, inputs)?));
        }
        if !filters.is_empty() {
            wishes.push((name, filter(operator, filters)?));
        }
    }
    Ok(wishes)
}

impl Changed {
    fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.added.is_empty()
    }
}

fn filter(operator: &Operator, Changed { removed, added }: Changed) -> Result<Wish, Refusal> {
    let name = &operator.name;
    if !operator.has_condition() {
        return Err(invalid(format!("{name} cannot have a t:filter; only a t:Filter and a t:Join can")));
    }
    let text = |object: Term| match object {
        Term::Literal(literal) if literal.datatype() == xsd::STRING => Ok(literal.value().to_owned()),
        other => Err(invalid(format!("a t:filter is plain text, like \"n > 5\", and not {}", brief(&other)))),
    };
    let mut filters = Vec::from_iter(operator.filter.clone());
    for gone in removed {
        if filters.pop() != Some(text(gone)?) {
            return Err(changed_meanwhile());
        }
    }
    for new in added {
        filters.push(text(new)?);
    }
    match filters.len() {
        0 | 1 => Ok(Wish::Filter(filters.pop())),
        count => Err(invalid(format!("{name} would have {count} filters; delete the old one, or join them with AND"))),
    }
}

fn input(operator: &Operator, Changed { removed, added }: Changed) -> Result<Wish, Refusal> {
    let name = &operator.name;
    let Some(now) = operator.type_name.as_ref().filter(|_| operator.inputs.is_empty()) else {
        return Err(invalid(match operator.kind {
            "Scan" => format!("the METADATA clause chooses the input of {name}; change the sources' metadata"),
            _ => format!("{name} is fed by other operators; only the t:input of a t:Scan can be changed"),
        }));
    };
    let (mut types, mut sources) = (Vec::new(), Vec::new());
    let own = match &operator.source {
        Some(source) => vec![vocabulary::source(source)],
        None => vec![vocabulary::event_type(now), vocabulary::view(now)],
    };
    match (&removed[..], &operator.source) {
        ([], Some(source)) => sources.push(source.clone()),
        ([], None) => types.push(Wish::Type(now.clone(), None)),
        ([Term::NamedNode(gone)], _) if own.contains(gone) => {}
        _ => return Err(changed_meanwhile()),
    }
    for new in added {
        let iri = if let Term::NamedNode(node) = &new { node.as_str() } else { "" };
        let view = vocabulary::view_name(iri).filter(|_| !iri.contains('/'));
        match (vocabulary::source_name(iri), vocabulary::type_name(iri), view) {
            (Some(source), ..) => sources.push(source.parse::<SourceName>().map_err(invalid)?.to_string()),
            (_, Some(type_name), _) => types.push(Wish::Type(type_name, None)),
            (.., Some(view)) => types.push(Wish::View(view)),
            _ => return Err(invalid(format!("a t:input is a type, a view or a source, and not {}", brief(&new)))),
        }
    }
    let count = types.len() + sources.len();
    match (count, types.pop(), sources.pop()) {
        (0, ..) => Err(invalid(format!("{name} would have no input"))),
        (1, Some(wish), _) => Ok(wish),
        (1, _, Some(source)) => Ok(Wish::Source(source, now.clone())),
        (2, Some(Wish::Type(type_name, _)), Some(source)) => Ok(Wish::Type(type_name, Some(source))),
        _ => Err(invalid(format!("{name} would have {count} inputs; it takes one, or a type and one source of it"))),
    }
}

pub(super) fn changed_meanwhile() -> Refusal {
    Refusal::new(RefusalCode::Conflict, "it has been changed meanwhile; try again")
}

fn brief(shown: &impl ToString) -> String {
    shown.to_string().chars().take(200).collect()
}
