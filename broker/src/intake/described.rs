//! Pulled sources that their metadata defines, with `t:access`. The secrets stay in the definition, at the source's home.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use tidings_metadata::{
    oxrdf::{Literal, NamedOrBlankNode, Term, Triple, vocab::rdf},
    vocabulary,
};
use tidings_model::{Refusal, RefusalCode, Secret, SourceName, Span, intake::Definition, suggest};

use super::{Command, definition};
use crate::{node::Node, refusal::invalid};

/// Each class of access, its name in a definition, and the properties that it has beside the common ones.
const METHODS: [(&str, &str, &[&str]); 3] = [
    ("ServerSentEvents", "sse", &["header", "event"]),
    ("PolledHttp", "http", &["header", "every"]),
    ("RabbitQueue", "amqp", &["queue", "prefetch", "dedupWindow"]),
];
const COMMON: [&str; 4] = ["type", "url", "onDemand", "maxDeadLetters"];

/// Refuses an access method that is wrong in itself.
pub(crate) fn check(source: &SourceName, triples: &[Triple]) -> Result<(), Refusal> {
    read(source, triples)?.as_ref().map_or(Ok(()), definition::check)
}

/// Refuses what [`apply`] would when `triples` replace `old`, and changes nothing.
pub(crate) async fn rehearse(
    node: &Arc<Node>,
    source: &SourceName,
    old: &[Triple],
    triples: &[Triple],
) -> Result<(), Refusal> {
    let definition = read(source, triples)?;
    let removes = definition.is_none();
    if removes && !old.iter().any(|triple| property(triple) == Some("access")) {
        return Ok(());
    }
    match super::call(node, source, Command::Rehearse(definition)).await {
        Err(refusal) if !removes || refusal.code != RefusalCode::NotFound => Err(refusal),
        _ => Ok(()),
    }
}

/// Defines the source as its metadata says, or ends what earlier metadata defined. Gives the triples without secrets.
pub(crate) async fn apply(node: &Arc<Node>, source: &SourceName, triples: Vec<Triple>) -> Result<Vec<Triple>, Refusal> {
    let definition = read(source, &triples)?;
    let removes = definition.is_none();
    match super::call(node, source, definition.map_or(Command::Undescribe, Command::Put)).await {
        Err(refusal) if !removes || refusal.code != RefusalCode::NotFound => Err(refusal),
        _ => Ok(without_secrets(triples)),
    }
}

pub(crate) fn without_secrets(mut triples: Vec<Triple>) -> Vec<Triple> {
    triples.iter_mut().for_each(hide);
    triples
}

fn read(source: &SourceName, triples: &[Triple]) -> Result<Option<Definition>, Refusal> {
    let access = access(source, triples)?;
    let is_of_access = |triple: &&Triple| Some(&triple.subject) == access.as_ref();
    if triples.iter().any(|triple| matches!(property(triple), Some("url" | "header")) && !is_of_access(&triple)) {
        let removal = format!("DELETE WHERE {{ {} t:access ?a . ?a ?p ?o }}", vocabulary::source(source));
        return Err(invalid(format!(
            "the metadata of source {:?} would have a stray t:url or t:header, which belong inside t:access [ … ]; \
             to remove an access method, remove its properties with it: {removal}",
            &**source
        )));
    }
    if access.is_none() {
        return Ok(None);
    }
    let own: Vec<_> = triples.iter().filter(is_of_access).collect();
    let is_a = |class: &str| {
        let names = |object: &Term| matches!(object, Term::NamedNode(iri) if local(iri.as_str()) == Some(class));
        own.iter().any(|triple| triple.predicate == rdf::TYPE && names(&triple.object))
    };
    let methods: Vec<_> = METHODS.into_iter().filter(|(class, ..)| is_a(class)).collect();
    let [(class, method, properties)] = methods[..] else {
        return Err(invalid("t:access needs one class: a t:ServerSentEvents, a t:PolledHttp or a t:RabbitQueue"));
    };

    let known = || COMMON.iter().chain(properties).copied();
    let mut members = Map::new();
    let mut origin = Map::new();
    for (name, object) in own.iter().filter_map(|triple| Some((property(triple)?, &triple.object))) {
        if !known().any(|one| one == name) {
            let all = || format!("it may have t:{}", known().collect::<Vec<_>>().join(", t:"));
            let hint = suggest(name, known()).map_or_else(all, |near| format!("did you mean t:{near}?"));
            return Err(invalid(format!("a t:{class} has no t:{name}; {hint}")));
        }
        let text = text(object).filter(|_| object.is_literal() || name == "url");
        let text = text.ok_or_else(|| invalid(format!("t:{name} takes a literal")))?;
        let (within, member, value) = match name {
            "header" => {
                add_header(origin.entry("headers").or_insert(json!({})), text)?;
                continue;
            }
            "type" => (&mut members, name, json!(text)),
            "onDemand" => (&mut members, "on_demand", json!(parse::<bool>(name, text, "true or false")?)),
            "maxDeadLetters" => (&mut members, "max_dead_letters", json!(parse::<u32>(name, text, "a count")?)),
            "dedupWindow" => (&mut members, "dedup_window", json!(parse::<Span>(name, text, "a time like \"1h\"")?)),
            "every" => (&mut origin, name, json!(parse::<Span>(name, text, "a time like \"5s\"")?)),
            "prefetch" => (&mut origin, name, json!(parse::<u32>(name, text, "a count")?)),
            _ => (&mut origin, name, json!(text)),
        };
        if within.insert(member.into(), value.clone()).is_some_and(|other| other != value) {
            return Err(invalid(format!("t:access has more than one t:{name}")));
        }
    }
    let is_missing = |name: &&str| !members.contains_key(*name) && !origin.contains_key(*name);
    if let Some(name) = known().filter(|name| matches!(*name, "type" | "url" | "queue")).find(is_missing) {
        return Err(invalid(format!("a t:{class} needs a t:{name}")));
    }
    members.entry("on_demand").or_insert(true.into());
    members.extend([(method.to_owned(), Value::Object(origin)), ("from_metadata".into(), true.into())]);
    serde_json::from_value(Value::Object(members)).map(Some).map_err(invalid)
}

/// The node that describes the source's access method.
fn access(source: &SourceName, triples: &[Triple]) -> Result<Option<NamedOrBlankNode>, Refusal> {
    let mut all = triples.iter().filter(|triple| property(triple) == Some("access"));
    let Some(first) = all.next() else { return Ok(None) };
    if all.any(|other| other != first) {
        return Err(invalid("a source has at most one t:access"));
    }
    let is_own = first.subject == NamedOrBlankNode::from(vocabulary::source(source));
    match &first.object {
        Term::NamedNode(node) if is_own => Ok(Some(node.clone().into())),
        Term::BlankNode(node) if is_own => Ok(Some(node.clone().into())),
        _ => Err(invalid("write an access method like <> t:access [ a t:PolledHttp ; t:type \"…\" ; t:url \"…\" ]")),
    }
}

fn add_header(headers: &mut Value, line: &str) -> Result<(), Refusal> {
    // Nothing is quoted, since what stands before a colon may be a part of the secret.
    let is_name = |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic());
    let header = line.split_once(':').filter(|(name, _)| is_name(name));
    let (name, value) = header.ok_or_else(|| invalid("write a t:header like \"Name: value\""))?;
    let (place, value) = (&mut headers[name.to_ascii_lowercase()], value.trim());
    if !place.is_null() && *place != value {
        return Err(invalid(format!("t:access has the header {name:?} twice")));
    }
    *place = value.into();
    Ok(())
}

fn parse<T: std::str::FromStr>(name: &str, text: &str, expected: &str) -> Result<T, Refusal> {
    text.parse().map_err(|_| invalid(format!("t:{name} takes {expected}")))
}

fn hide(triple: &mut Triple) {
    let Some(given) = text(&triple.object) else { return };
    let shown = match property(triple) {
        Some("url") => Secret::from(given).hidden_url().expose().to_owned(),
        Some("header") => format!("{}: {}", given.split_once(':').unwrap_or_default().0, Secret::hidden().expose()),
        _ => return,
    };
    if shown != given {
        triple.object = Literal::from(shown).into();
    }
}

fn text(term: &Term) -> Option<&str> {
    match term {
        Term::Literal(literal) => Some(literal.value()),
        Term::NamedNode(iri) => Some(iri.as_str()),
        _ => None,
    }
}

/// The name of a triple's predicate, if that is in `t:`.
fn property(triple: &Triple) -> Option<&str> {
    local(triple.predicate.as_str())
}

fn local(iri: &str) -> Option<&str> {
    iri.strip_prefix(vocabulary::NAMESPACE)
}
