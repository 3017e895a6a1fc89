//! Holds each query of `queries.txt` to PostgreSQL, which works out its answer anew from all events so far. The views
//! get only what their pushed filters pass, and are restarted from their stored pieces at random.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use serde_json::value::RawValue;
use tidings_model::{Effect, EventRef, EventType, Timestamp};
use tidings_pg_scratch::{Builder, SUPERUSER};
use tidings_views::{Machine, Settings};
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use crate::run::{Result, Run, event};

const EVENTS: usize = 300;
/// Events are this many microseconds apart, and up to a second out of order.
const PACE: i64 = 250_000;
const SECOND: i64 = 1_000_000;

const A: &str = "id int, g text, i int, b bigint, n numeric, f float8, r real, s varchar(9), c char(3), d date, v interval, j jsonb";
const B: &str = "k int, g text, w bigint";
/// What each attribute after the key may be, besides NULL. The floats add up exactly in any order.
const VALUES: [&[&str]; 2] = [
    &[
        "x|y|X|z\"",
        "0|1|2|3|4|5|2000000",
        "1|-7|9223372036854775807",
        "1|1.0|1.00|2|3.0|-0.001|2.5|12345678901234567890.12345|1|2|3|NaN|Infinity|-Infinity",
        "1|2|0.5|-0.25|3|1048576|1|2|3|4|NaN|Infinity|-Infinity",
        "0.5|1.25|-3",
        "a|B|é|a b|",
        "a|a b|b",
        "2005-01-14|1999-12-31|2020-02-29",
        "1 day|24 hours|1 month|-3 seconds",
        r#"{"k": 1}|{"k": 1.0}|{"k": [2, "x"]}|[]"#,
    ],
    &["x|y|w", "1|2|3|4"],
];

struct Given {
    side: usize,
    source: &'static str,
    time: Timestamp,
    effect: Effect,
    data: String,
}

#[tokio::test]
async fn every_kind_of_view_agrees_with_postgresql() {
    let rng = &mut tidings_test_seed::seeded_rng_or(7);
    let server = Builder::new().setting("jit", "off").setting("timezone", "UTC").start().unwrap();
    server.sql("postgres", "CREATE DATABASE oracle TEMPLATE template0 LC_COLLATE 'C' LC_CTYPE 'C.UTF-8'").unwrap();
    let (client, connection) = tokio_postgres::connect(&server.url(SUPERUSER, "oracle"), NoTls).await.unwrap();
    tokio::spawn(connection);
    let types = [EventType::parse("A", A, &["id"]).unwrap(), EventType::parse("B", B, &["k"]).unwrap()];
    let events = make_events(&client, &types, rng).await;
    for query in include_str!("queries.txt").lines() {
        check(&client, query, &types, &events, rng).await;
    }
}

async fn check(client: &Client, query: &str, types: &[EventType], events: &[Given], rng: &mut Rng) {
    let settings = Settings { lateness: Duration::from_secs(1), ..Settings::default() };
    let mut runs = vec![Run::live(query, types, settings)];
    check_columns(client, query, &runs[0]).await;
    let output = runs[0].view.output().clone();
    if !output.key().is_empty() {
        let with = |operator| Run::live(&query.replacen("SELECT", &format!("SELECT {operator}"), 1), types, settings);
        runs.extend(["ISTREAM", "DSTREAM", "RSTREAM"].map(with));
    }
    let selected = names(&output)[..runs[0].view.selected()].to_vec();
    let mut once = Run::live(query, types, Settings { follow: false, ..settings });
    let shown = |result: &Result| row(&result.data, &selected);
    let (mut keyed, mut streamed, mut last, mut of_once) = (BTreeMap::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut inserted, mut deleted, mut answers) = (Vec::new(), Vec::new(), 0);
    for (count, given) in (1..).zip(events) {
        let event =
            EventRef { effect: given.effect, ..event(&types[given.side], given.source, given.time, &given.data) };
        runs.iter_mut()
            .chain([&mut once])
            .for_each(|run| run.give(&event).unwrap_or_else(|error| panic!("{query}: {error}")));
        if count < events.len() && rng.usize(..6) > 0 {
            continue;
        }
        let now = Timestamp::from_micros(clock(count));
        let results: Vec<_> = runs.iter_mut().map(|run| run.step(now)).collect();
        of_once.extend(once.step(now));
        let mut changed = Vec::new();
        for result in &results[0] {
            let key = row(&result.data, &output.key().iter().map(String::as_str).collect::<Vec<_>>());
            changed.push((key.clone(), result.time));
            match result.effect {
                _ if output.key().is_empty() => streamed.push(shown(result)),
                Effect::Upsert => {
                    assert_ne!(keyed.insert(key, shown(result)), Some(shown(result)), "{query}: no change")
                }
                _ => assert_eq!(keyed.remove(&key), Some(shown(result)), "{query}: a wrong retraction"),
            }
        }
        let watermark = runs[0].view.figures().watermark.map_or(0, Timestamp::as_micros);
        let sql = format!("SELECT to_json(answer) FROM ({}) answer", as_sql(query, count, watermark));
        let expected = sorted(texts(client, &sql).await.iter().map(|data| row(data, &selected)));
        assert_eq!(sorted(keyed.values().chain(&streamed).cloned()), expected, "{query}, after {count} events");
        if let [_, came, went, whole] = &results[..] {
            let each_once = changed.iter().collect::<std::collections::BTreeSet<_>>();
            assert_eq!(each_once.len(), changed.len(), "{query}: a row changed twice at once");
            inserted.extend(came.iter().map(shown));
            deleted.extend(went.iter().map(shown));
            assert_eq!(
                sorted(inserted.iter().cloned()),
                sorted(deleted.iter().chain(&expected).cloned()),
                "ISTREAM of {query}"
            );
            if expected != last {
                assert_eq!(sorted(whole.iter().rev().take(expected.len()).map(shown)), expected, "RSTREAM of {query}");
            }
        }
        answers += usize::from(expected != last);
        last = expected;
        for run in &mut runs {
            if rng.usize(..8) == 0 {
                run.dump();
            }
            if rng.usize(..5) == 0 {
                run.restart();
                run.catch_up();
            }
            assert_eq!(run.view.figures().late, 0);
        }
    }
    assert!(answers > 1, "{query} hardly changed");
    if runs[0].view.figures().watermark.is_none() {
        assert!(output.key().is_empty() || of_once.is_empty());
        assert_eq!(sorted(of_once.iter().chain(&once.finish()).map(shown)), last, "{query}, once");
    }
}

async fn check_columns(client: &Client, query: &str, run: &Run) {
    let statement = client.prepare(&as_sql(query, 0, 0)).await.unwrap_or_else(|error| panic!("{query}: {error:?}"));
    assert_eq!(statement.columns().len(), run.view.selected(), "{query}");
    for (theirs, ours) in statement.columns().iter().zip(run.view.output().attributes()) {
        let oid = texts(client, &format!("SELECT '{}'::regtype::oid", ours.type_name())).await.remove(0);
        assert_eq!((ours.name(), oid), (theirs.name(), theirs.type_().oid().to_string()), "{query}");
    }
}

/// The query over PostgreSQL's tables of events, after so many of them.
fn as_sql(query: &str, count: usize, watermark: i64) -> String {
    let instant = |micros: i64| format!("(timestamptz 'epoch' + interval '{micros} microseconds')");
    let end = watermark - watermark % (2 * SECOND);
    let mut sql = query.replace("_window_start,", "START AS _window_start,").replace("< _window_end", "< LAST");
    sql = sql.replace(", _window_end", ", LAST AS _window_end");
    sql = sql.replace("START", &instant(end - 4 * SECOND)).replace("LAST", &instant(end));
    let with_stream = query.contains("FROM A a ");
    for (name, table, key) in [("A", "a", "id"), ("B", "b", "k")] {
        let all = format!("SELECT * FROM {table} WHERE place <= {count} AND effect = 'Upsert'");
        let range =
            |length, end| format!("{all} AND _time >= {} AND _time < {}", instant(end - length * SECOND), instant(end));
        let rows = |partition: &str, rows| {
            format!(
                "SELECT * FROM (SELECT *, row_number() OVER ({partition} ORDER BY place DESC) age FROM ({all}) e) e WHERE age <= {rows}"
            )
        };
        let until = if with_stream { "a.place".into() } else { count.to_string() };
        let latest = format!(
            "SELECT * FROM {table} e WHERE place <= {until} AND effect = 'Upsert' AND NOT EXISTS (SELECT FROM {table} l
             WHERE l.place > e.place AND l.place <= {until} AND l._source = e._source AND (l.{key} = e.{key} OR l.effect = 'Reset'))"
        );
        let windows = [
            (" [LATEST]", latest),
            (" [ROWS 5]", rows("", 5)),
            (" [PARTITION BY g ROWS 2]", rows("PARTITION BY g", 2)),
            (" [PARTITION BY n ROWS 1]", rows("PARTITION BY n", 1)),
            (" [RANGE '3s']", range(3, watermark)),
            (" [3 sec]", range(3, watermark)),
            (" [RANGE '4 seconds' SLIDE '2s']", range(4, end)),
            (" [RANGE '1s' SLIDE '2s']", range(1, end)),
            (" [BETWEEN '1970-01-01' AND '2100-01-01']", all.clone()),
            ("", all.clone()),
        ];
        for (window, rows) in windows {
            for word in ["FROM", "JOIN"] {
                for alias in [" a", " b", " x", " y", ""] {
                    let label = if alias.is_empty() { table } else { alias };
                    sql = (sql + " ").replace(
                        &format!("{word} {name}{window}{alias} "),
                        &format!("{word} LATERAL ({rows}) {label} "),
                    );
                    sql.pop();
                }
            }
        }
    }
    sql
}

async fn make_events(client: &Client, types: &[EventType; 2], rng: &mut Rng) -> Vec<Given> {
    let envelope = "place int, effect text, _source text, _time timestamptz";
    client.batch_execute(&format!("CREATE TABLE a ({envelope}, {A}); CREATE TABLE b ({envelope}, {B})")).await.unwrap();
    let mut events = Vec::new();
    for place in 1..=EVENTS {
        let (side, source) = (usize::from(rng.usize(..3) == 0), ["p", "q"][rng.usize(..2)]);
        let time = Timestamp::from_micros(clock(place) - PACE * rng.i64(0..4));
        let effect = match rng.usize(..50) {
            0 => Effect::Reset,
            1..10 => Effect::Retract,
            _ => Effect::Upsert,
        };
        let mut values = vec![if effect == Effect::Reset { "NULL".into() } else { rng.usize(..7).to_string() }];
        for choices in VALUES[side] {
            let choice = rng
                .choice(choices.split('|').collect::<Vec<_>>())
                .filter(|_| effect == Effect::Upsert && rng.usize(..8) > 0);
            values.push(choice.map_or("NULL".into(), |choice| format!("'{choice}'")));
        }
        let sql = format!(
            "WITH e AS (INSERT INTO {} VALUES ({place}, '{effect:?}', '{source}', '{time}', {}) RETURNING {}) SELECT to_json(e) FROM e",
            types[side].name(),
            values.join(", "),
            names(&types[side]).join(", ")
        );
        events.push(Given { side, source, time, effect, data: texts(client, &sql).await.remove(0) });
    }
    events
}

/// The time of day at which an event comes.
fn clock(place: usize) -> i64 {
    1000 * SECOND + PACE * place as i64
}

fn names(event_type: &EventType) -> Vec<&str> {
    event_type.attributes().iter().map(|attribute| attribute.name()).collect()
}

/// These members of a JSON object, exactly as they are written.
fn row(data: &str, names: &[&str]) -> String {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(data).unwrap_or_else(|_| panic!("{data}"));
    names.iter().map(|&name| members[name].get()).collect::<Vec<_>>().join(" | ")
}

fn sorted(rows: impl Iterator<Item = String>) -> Vec<String> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort();
    rows
}

async fn texts(client: &Client, sql: &str) -> Vec<String> {
    let messages = client.simple_query(sql).await.unwrap_or_else(|error| panic!("{sql}: {error:?}"));
    let text = |message| if let SimpleQueryMessage::Row(row) = message { row.get(0).map(String::from) } else { None };
    messages.into_iter().filter_map(text).collect()
}
