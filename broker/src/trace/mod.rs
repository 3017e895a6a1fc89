//! Says what became of some events. A [`search`] reads the logs as a subscription would, each broker gives an account of
//! its durable subscriptions, and a [`judge`] turns that and the [`terms`] of their filters into verdicts.
//!
//! What cannot be known is said to be unknown: no verdict rests on a broker's silence.

mod judge;
mod search;
mod sources;
mod terms;

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tidings_model::{
    GapCause, Incarnation, Numbers, Refusal, RefusalCode, SourceName, Span, Timestamp, durable::Command, suggest,
};
use tidings_routing::{BrokerName, listing::Listing};

use self::{
    judge::{Judge, Verdict},
    search::{Findings, Hit},
    sources::SourceReport,
};
use crate::{
    durable::{Account, Audit},
    listings,
    node::{Node, blocking},
    owned,
};

const DEFAULT_SINCE: Duration = Duration::from_secs(24 * 3600);
/// The default and the most.
const EVENTS: (usize, usize) = (20, 500);
const MAX_SUBSCRIPTIONS: usize = 100;
const JUDGING: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Asking {
    #[serde(rename = "where")]
    filter: Option<String>,
    since: Option<String>,
    subscription: Option<String>,
    limit: Option<usize>,
}

#[derive(Serialize)]
pub(crate) struct Trace {
    #[serde(rename = "type")]
    type_name: String,
    #[serde(rename = "where")]
    filter: Option<String>,
    /// None if it is from the start.
    since: Option<Timestamp>,
    answer: Answer,
    /// More events match than it has.
    limit_reached: bool,
    events: Vec<Traced>,
    gaps: Vec<Gone>,
    sources: Vec<SourceReport>,
    /// What else may have hidden an event or a subscription.
    notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Found,
    NeverPublished,
    /// None was found, and not everything could be searched.
    Inconclusive,
}

#[derive(Serialize)]
struct Traced {
    event: Box<RawValue>,
    subscriptions: Vec<Verdict>,
}

/// Events that could not be searched.
#[derive(Serialize)]
struct Gone {
    source: SourceName,
    incarnation: Incarnation,
    first: u64,
    last: Option<u64>,
    cause: GapCause,
    subscriptions: Vec<Verdict>,
}

/// A subscription, its owner, and its account or why there is none.
type Heard = (SourceName, BrokerName, Result<Account, String>);

pub(crate) async fn trace(node: &Arc<Node>, type_name: String, asking: Asking) -> Result<Trace, Refusal> {
    let Asking { filter, since, subscription, limit } = asking;
    let (filter, limit) = (filter.filter(|text| !text.trim().is_empty()), limit.unwrap_or(EVENTS.0));
    if !(1..=EVENTS.1).contains(&limit) {
        return Err(Refusal::new(RefusalCode::Invalid, format!("limit is from 1 to {}, not {limit}", EVENTS.1)));
    }
    let name = subscription.as_deref().map(owned::name::<Command>).transpose()?;
    let since = read_since(since.as_deref())?;
    let (findings, infos) =
        tokio::join!(search::search(node, &type_name, filter.clone(), since, limit), listings::source_infos(node));
    let mut findings = findings?;
    let listing = node.listings.fresh(node, &type_name).await;
    let sources = sources::report(node, (&type_name, &listing), filter.clone(), &infos, &findings).await;
    let is_whole = findings.doubts.is_empty() && findings.gaps.is_empty() && sources.iter().all(SourceReport::is_whole);

    let mut types: BTreeSet<_> = findings.hits.iter().flat_map(|hit| hit.version.line()).collect();
    if !findings.gaps.is_empty() {
        types.extend(listing.versions.iter().flat_map(|version| version.line()));
    }
    let audit = Audit {
        name,
        types: types.into_iter().map(String::from).collect(),
        limit: MAX_SUBSCRIPTIONS + 1,
        events: findings.hits.iter().map(Hit::sought).collect(),
        gaps: findings.gaps.clone(),
        current: infos.iter().filter(|info| info.available).map(|info| (info.name.clone(), info.incarnation)).collect(),
    };
    let mut notes = std::mem::take(&mut findings.doubts);
    let heard = hear(node, &audit, &mut notes).await?;
    let answer = match (findings.hits.is_empty(), is_whole) {
        (false, _) => Answer::Found,
        (true, true) => Answer::NeverPublished,
        (true, false) => Answer::Inconclusive,
    };
    let (limit_reached, is_named) = (findings.is_cut, audit.name.is_some());
    let (events, gaps) = blocking(node, move |_| judge_all(&findings, heard, &listing, is_named)).await;
    Ok(Trace { type_name, filter, since, answer, limit_reached, events, gaps, sources, notes })
}

fn read_since(text: Option<&str>) -> Result<Option<Timestamp>, Refusal> {
    let text = text.map(str::trim);
    let time = match text.map(|text| (text, text.parse::<Span>())) {
        None => Timestamp::now().minus(DEFAULT_SINCE),
        Some((text, _)) if text.eq_ignore_ascii_case("start") => return Ok(None),
        Some((_, Ok(Span(length)))) => Timestamp::now().minus(length),
        Some((text, Err(_))) => text.parse().map_err(|_| {
            let text: String = text.chars().take(64).collect();
            let advice = "give a length of time such as 2h, a time such as 2005-01-14T11:48:23Z, or start";
            Refusal::new(RefusalCode::Invalid, format!("cannot search since {text:?}: {advice}"))
        })?,
    };
    Ok(Some(time).filter(|time| *time > Timestamp::EPOCH))
}

/// Asks every broker. Any subscription of one that does not answer may be to the type.
async fn hear(node: &Arc<Node>, audit: &Audit, notes: &mut Vec<String>) -> Result<Vec<Heard>, Refusal> {
    if audit.name.is_none() && audit.types.is_empty() {
        return Ok(Vec::new());
    }
    let registered = BTreeSet::from_iter(listings::registered(node, <Command as owned::Command>::KIND).await);
    let ring = node.network.ring();
    let brokers: BTreeSet<_> = ring.members().chain(registered.iter().map(|(_, owner)| owner)).cloned().collect();
    let answers = join_all(brokers.iter().map(|broker| node.network.call(broker, audit, Bytes::new()))).await;
    let (mut heard, mut unheard, mut is_sure) = (Vec::<Heard>::new(), Vec::<Heard>::new(), true);
    for (broker, answer) in brokers.iter().zip(answers) {
        let refusal = match answer {
            Ok((accounts, _)) => {
                heard.extend(
                    accounts.into_iter().map(|(name, one)| (name, broker.clone(), one.map_err(|it| it.detail))),
                );
                continue;
            }
            Err(refusal) => refusal,
        };
        is_sure = false;
        notes.push(format!("broker {broker} gave no account of its subscriptions: {refusal}"));
        let names = registered.iter().filter(|(_, owner)| owner == broker).filter_map(|(name, _)| name.parse().ok());
        let asked = names.filter(|name: &SourceName| audit.name.as_ref().is_none_or(|named| named == name));
        let why = format!("its broker {broker} does not answer, so not even its type is known");
        unheard.extend(asked.map(|name| (name, broker.clone(), Err(why.clone()))));
    }
    heard.sort_by(|a, b| a.0.cmp(&b.0));
    heard.extend(unheard);
    if let Some(name) = audit.name.as_ref().filter(|_| heard.is_empty() && is_sure) {
        let mut refusal = owned::missing::<Command>(name);
        let like = suggest(name, registered.iter().map(|(name, _)| name.as_str()));
        refusal.detail.extend(like.map(|like| format!("; did you mean {like}?")));
        return Err(refusal);
    }
    if heard.len() > MAX_SUBSCRIPTIONS {
        heard.truncate(MAX_SUBSCRIPTIONS);
        notes.push(format!("only the first {MAX_SUBSCRIPTIONS} subscriptions are shown; name one to see another"));
    }
    Ok(heard)
}

/// It evaluates filters, and so may take long.
fn judge_all(findings: &Findings, heard: Vec<Heard>, listing: &Listing, is_named: bool) -> (Vec<Traced>, Vec<Gone>) {
    let deadline = Instant::now() + JUDGING;
    let mut judges: Vec<_> = heard.into_iter().map(|heard| Judge::new(heard, is_named, deadline)).collect();
    let events = findings.hits.iter().enumerate().map(|(place, hit)| {
        let mut json = Vec::new();
        hit.event().write_json(Numbers::Plain, &mut json);
        let event = serde_json::from_slice(&json).unwrap_or_default();
        Traced { event, subscriptions: judges.iter_mut().filter_map(|judge| judge.event(place, hit)).collect() }
    });
    let events = events.collect();
    let gaps = findings.gaps.iter().enumerate().map(|(place, gap)| Gone {
        source: gap.source.clone(),
        incarnation: gap.incarnation,
        first: gap.first,
        last: gap.last,
        cause: gap.cause,
        subscriptions: judges.iter().filter_map(|judge| judge.gap(place, gap, listing)).collect(),
    });
    (events, gaps.collect())
}
