//! `tidings trace`: says what became of some events at each durable subscription.

use serde::Deserialize;
use serde_json::value::RawValue;
use tidings_model::filter::Filter;

use crate::{
    BrokerArgs, Failure, api,
    output::{OutputArgs, events, print},
    table::Table,
};

/// An event's data is cut to this many characters.
const SHOWN: usize = 400;

#[derive(clap::Args)]
#[command(mut_arg("json", |json| json.help("Print a JSON object, as GET /v1/types/TYPE/trace gives it")))]
pub struct Args {
    /// A type; the events of its subtypes are searched too
    #[arg(value_name = "TYPE")]
    type_name: String,
    /// The events to look for, such as "id = 42"; by default all
    #[arg(long = "where", alias = "filter", value_name = "FILTER", env = "TIDINGS_WHERE", allow_hyphen_values = true)]
    filter: Option<String>,
    /// How far back to search: a length of time such as 2h, a time, or start; by default 24h
    #[arg(long, value_name = "WHEN", env = "TIDINGS_SINCE")]
    since: Option<String>,
    /// Only this durable subscription
    #[arg(long, value_name = "NAME", env = "TIDINGS_SUBSCRIPTION")]
    subscription: Option<String>,
    /// Stop after this many events, at most 500; by default 20
    #[arg(long, value_name = "N", env = "TIDINGS_LIMIT")]
    limit: Option<u32>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    broker: BrokerArgs,
}

#[derive(Deserialize)]
struct Trace {
    since: Option<String>,
    answer: String,
    limit_reached: bool,
    events: Vec<Traced>,
    gaps: Vec<Gone>,
    sources: Vec<Source>,
    notes: Vec<String>,
}

#[derive(Deserialize)]
struct Traced {
    event: Event,
    subscriptions: Vec<Verdict>,
}

#[derive(Deserialize)]
struct Event {
    id: String,
    source: String,
    #[serde(rename = "type")]
    type_name: String,
    time: String,
    sequence: String,
    data: Box<RawValue>,
}

#[derive(Deserialize)]
struct Gone {
    source: String,
    first: u64,
    last: Option<u64>,
    cause: String,
    subscriptions: Vec<Verdict>,
}

#[derive(Deserialize)]
struct Verdict {
    name: String,
    verdict: String,
    state: Option<String>,
    detail: String,
}

#[derive(Deserialize)]
struct Source {
    source: String,
    state: String,
    detail: String,
}

pub async fn run(Args { type_name, filter, since, subscription, limit, output, broker }: Args) -> Result<(), Failure> {
    filter.as_deref().map(Filter::parse).transpose().map_err(Failure::bad_input)?;
    let limit = limit.map(|limit| limit.to_string());
    let given = [("where", &filter), ("since", &since), ("subscription", &subscription), ("limit", &limit)];
    let query = given.iter().filter_map(|(name, value)| Some(format!("{name}={}", api::encoded(value.as_ref()?))));
    let path = format!("/v1/types/{}/trace?{}", api::encoded(&type_name), query.collect::<Vec<_>>().join("&"));
    let body = api::request(&broker.connect().await?, "GET", &path, None).await?;
    if output.json {
        return print(&[&body[..], b"\n"].concat());
    }
    let sought = filter.map_or(format!("of {type_name}"), |filter| format!("of {type_name} where {filter}"));
    print(&sections(&serde_json::from_slice(&body)?, &sought).join(&b'\n'))
}

fn sections(trace: &Trace, sought: &str) -> Vec<Vec<u8>> {
    let sought = format!("{sought}, since {}", trace.since.as_deref().unwrap_or("the start"));
    let found = events(trace.events.len() as u64);
    let mut head = vec![match &*trace.answer {
        "found" => format!("{found} {sought}"),
        "never_published" => format!("never published: there is no event {sought}"),
        _ => format!("cannot tell: no event {sought}, was found, but not everything could be searched"),
    }];
    head.extend(trace.limit_reached.then(|| {
        format!(
            "note: more events match, and the limit is reached at {found}; narrow --where or --since, or raise --limit"
        )
    }));
    if trace.events.is_empty() && trace.since.is_some() {
        head.push("note: older events were not searched; to search them too, add --since start".into());
    }
    head.extend(trace.notes.iter().map(|note| format!("note: {note}")));

    let mut sections = vec![lines(head)];
    for Traced { event: Event { id, source, type_name, time, sequence, data }, subscriptions } in &trace.events {
        let (number, data) = (sequence.trim_start_matches('0'), data.get());
        let data = data.char_indices().nth(SHOWN).map_or(data.into(), |(end, _)| format!("{}…", &data[..end]));
        let title = format!("{type_name} {id}, event {number} of source {source}, at {time}");
        sections.push([lines([title, data]), verdicts(subscriptions)].concat());
    }
    for Gone { source, first, last, cause, subscriptions } in &trace.gaps {
        let range = last.map_or(format!("from {first} on"), |last| format!("{first} to {last}"));
        let title = format!("events {range} of source {source} are gone ({cause}), and could not be searched");
        sections.push([lines([title]), verdicts(subscriptions)].concat());
    }
    // Once there is an event, only the sources that may hide more are of interest.
    let is_shown = |one: &&Source| trace.events.is_empty() || matches!(&*one.state, "lagging" | "unreachable");
    let row = |one: &Source| [one.source.clone(), one.state.replace('_', " "), one.detail.clone()];
    let rows: Vec<_> = trace.sources.iter().filter(is_shown).map(row).collect();
    if !rows.is_empty() {
        sections.push(Table::whole(["SOURCE", "STATE", "WHY"], rows));
    } else if trace.sources.is_empty() {
        sections.push(lines(["no source has had an event of this type".into()]));
    }
    sections
}

fn verdicts(verdicts: &[Verdict]) -> Vec<u8> {
    if verdicts.is_empty() {
        return lines(["no durable subscription is to this type".into()]);
    }
    let row = |Verdict { name, verdict, state, detail }: &Verdict| {
        let state = state.as_ref().map(|state| format!(": {state}")).unwrap_or_default();
        [name.clone(), verdict.replace('_', " ") + &state, detail.clone()]
    };
    Table::whole(["SUBSCRIPTION", "VERDICT", "WHY"], verdicts.iter().map(row))
}

/// With control characters escaped, as in a table.
fn lines(lines: impl IntoIterator<Item = String>) -> Vec<u8> {
    lines.into_iter().flat_map(|line| Table::whole([line.as_str()], [])).collect()
}
