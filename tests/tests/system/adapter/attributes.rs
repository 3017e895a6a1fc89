//! Names and values of every kind reach a subscriber as PostgreSQL prints them, and through changes of their type.

use futures_util::StreamExt;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tidings_client::{Start, Subscription};
use tidings_tests::{Adapter, Broker, Database, http, in_time};

use super::{client, next, subscribe, until_acknowledged, watched};

const TYPES: &str = "CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION ltree;
    CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE visit AS (at timestamptz, stay interval, moods mood[]);
    CREATE DOMAIN amount AS int CHECK (VALUE > 0); CREATE DOMAIN amounts AS amount[];
    CREATE TYPE span AS RANGE (subtype = float8); CREATE TYPE \"Odd, type\" AS ENUM ('a\"b');
    CREATE TABLE other (a int, b text)";

/// Data types, each with a value.
const VALUES: &[(&str, &str)] = &[
    ("int[]", "{{1,2},{3,NULL}}"),
    ("int[]", "[3:4]={1,2}"),
    ("text[]", r#"{"a,b","\"",NULL,""}"#),
    ("numeric[]", "{NaN,1.50,123456789012345678901234567890}"),
    ("jsonb[]", r#"{"{\"k\":\"a,{b}\"}",NULL}"#),
    ("int4range", "empty"),
    ("tstzrange", "[2005-01-14 00:00+00,)"),
    ("daterange[]", r#"{"[2005-01-14,2005-02-01)"}"#),
    ("datemultirange", "{[2005-01-14,2005-02-01),[2006-01-01,)}"),
    ("span", "[0.1234567890123456,2)"),
    ("span_multirange", "{[1,2),[3,4)}"),
    ("visit", r#"("2005-01-14 11:48:23+00",1 day,{ok})"#),
    ("visit[]", r#"{"(,,)"}"#),
    ("other", "(1,x)"),
    ("mood", "ok"),
    ("\"Odd, type\"", "a\"b"),
    ("amount", "7"),
    ("amounts", "{1,2}"),
    ("json", r#"{"b":1e400,"b":[2,"\u0000"]}"#),
    ("jsonb", r#"{"b":1.50,"a":null}"#),
    ("hstore", r#"a=>1,"b c"=>NULL"#),
    ("hstore[]", r#"{"a=>1"}"#),
    ("citext", "MiXed"),
    ("ltree", "top.science"),
    ("bytea", r"\x00ff41"),
    ("float8", "0.1234567890123456"),
    ("point", "(0.1234567890123456,2)"),
    ("timetz", "11:48+02"),
    ("interval day to second(2)", "1 day 02:00:00.25"),
    ("bit(3)", "101"),
    ("\"char\"", "x"),
    ("inet", "10.0.0.1/8"),
    ("money", "12.5"),
    ("xml", "<a>b</a>"),
    ("tsvector", "a:1 b:2"),
    ("int2vector", "1 2"),
    ("oid", "12"),
    ("pg_lsn", "16/B374D848"),
];

async fn running(sql: &str) -> (Database, Broker, Adapter) {
    let (database, broker) = (Database::installed().await, Broker::start());
    database.execute(sql).await;
    let adapter = Adapter::start(&database, &broker);
    (database, broker, adapter)
}

async fn filtered(broker: &Broker, filter: &str) -> Subscription<Value> {
    client(broker).await.subscribe("t").filter(filter).from(Start::Oldest).wait(true).open().await.unwrap()
}

/// Checks that the events of a watch of `t` are its rows as `to_json` prints them, in the client and over HTTP.
async fn assert_rows_arrive(database: &Database, broker: &Broker, table: &str) {
    let oracle = format!("SET TimeZone = 'UTC'; SELECT to_json(e) FROM (SELECT *, 'insert' AS _op FROM {table}) AS e");
    let expected = database.rows(&oracle).await;
    let mut events = subscribe::<IgnoredAny>(broker, "t").await;
    for row in &expected {
        assert_eq!(str::from_utf8(next(&mut events).await.json()).unwrap(), row);
    }
    let mut stream = http::get(broker.at("/v1/types/t/events")).query("from", "start").send().expect_status(200);
    for row in &expected {
        let event = stream.next_data_event().data;
        assert!(event.contains(&format!(r#""data":{row}"#)), "{event}\nshould hold\n{row}");
    }
}

#[tokio::test]
async fn every_kind_of_type_arrives_as_to_json_prints_it_whatever_the_writer_has_set() {
    let columns: Vec<_> = VALUES.iter().enumerate().map(|(n, (data_type, _))| format!("c{n} {data_type}")).collect();
    let values: Vec<_> = VALUES.iter().map(|(_, value)| format!("$${value}$$")).collect();
    let (database, broker, _adapter) = running(&format!(
        "{TYPES}; CREATE TABLE t ({}); SELECT tidings.watch('t');
         SET TimeZone = 'Pacific/Chatham'; SET DateStyle = German; SET bytea_output = escape;
         SET IntervalStyle = iso_8601; SET extra_float_digits = -10;
         INSERT INTO t VALUES ({}); INSERT INTO t DEFAULT VALUES",
        columns.join(", "),
        values.join(", ")
    ))
    .await;

    assert_rows_arrive(&database, &broker, "t").await;
    let all_null: Vec<_> = (0..VALUES.len()).map(|n| format!("c{n} IS NULL")).collect();
    let events = client(&broker).await.subscribe("t").filter(all_null.join(" OR ")).from(Start::Oldest);
    assert_eq!(next(&mut events.open::<IgnoredAny>().await.unwrap()).await.position.sequence, 2);
}

#[tokio::test]
async fn awkward_names_and_extreme_values_arrive_and_can_be_filtered() {
    let table = r#""My Shop".t"#;
    let (database, broker, _adapter) = running(&format!(
        r#"CREATE SCHEMA "My Shop"; CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN amount AS int;
           CREATE TABLE {table} (id bigint, x numeric, "dueAt" timestamp, "order" amount, "a b" mood,
               twice int GENERATED ALWAYS AS ("order" * 2) STORED);
           SELECT tidings.watch('{table}')"#
    ))
    .await;
    database.execute("ALTER TYPE mood ADD VALUE 'new'").await;
    let insert = format!(
        "INSERT INTO {table} VALUES (9007199254740993, 'NaN', 'infinity', 9, 'ok'),
            (2, 'Infinity', '0044-03-15 BC', 10, 'new'), (3, NULL, '12000-01-01', 100, 'ok'),
            (9007199254740992, -123456789012345678901234567890, '2005-01-14 11:48:23', 1, 'ok')"
    );
    database.execute(&insert).await;

    assert_rows_arrive(&database, &broker, table).await;
    until_acknowledged(&database, 4).await;
    for (filter, expected) in [
        ("id = 9007199254740992", &[4][..]),
        ("x > 0", &[1, 2]),
        ("x = -123456789012345678901234567891", &[]),
        ("dueAt > '9999-01-01'", &[1, 3]),
        (r#""order" > 9"#, &[2, 3]),
        (r#""a b" = 'new' AND twice = 20"#, &[2]),
    ] {
        let run = broker.tidings(&["subscribe", "t", "--from", "start", "--until", "now", "--filter", filter]);
        let sequence = |line| serde_json::from_str::<Value>(line).unwrap()["sequence"].as_str().unwrap().parse::<u64>();
        let output = run.run().success().stdout;
        assert_eq!(output.lines().map(sequence).collect::<Result<Vec<_>, _>>().unwrap(), expected, "{filter}");
    }
}

#[tokio::test]
async fn a_megabyte_of_text_and_json_with_line_breaks_arrive_when_another_column_changes() {
    let (database, broker, _adapter) = running(
        r#"CREATE TABLE t (n int, j json, p point, body text);
           INSERT INTO t SELECT 0, E'{"a":\n 1}', '(1,2)', string_agg(md5(g::text), '')
           FROM generate_series(1, 32768) g;
           SELECT tidings.watch('t', columns => '{n,j,p,body}'); UPDATE t SET n = 1"#,
    )
    .await;

    let request = http::get(broker.at("/v1/types/t/events")).query("from", "start").query("wait", "true");
    let event = request.send().expect_status(200).next_data_event().json();

    let body = database.rows("SELECT body FROM t").await.concat();
    assert!(event["data"] == json!({"n": 1, "j": {"a": 1}, "p": "(1,2)", "body": body, "_op": "update"}));
}

#[tokio::test]
async fn a_filtered_subscriber_runs_on_while_attributes_are_added_widened_and_dropped() {
    let (database, broker, _adapter) =
        running("CREATE TABLE t (n int, note text); SELECT tidings.watch('t'); INSERT INTO t VALUES (6, 'a')").await;
    let mut events = filtered(&broker, "n > 5 OR note = 'wanted'").await;
    assert_eq!(next(&mut events).await.data["n"], 6);

    for (migration, row, expected) in [
        ("ADD size int; SELECT tidings.watch('t')", "7, 'b', 1", json!({"n": 7, "note": "b", "size": 1})),
        ("ALTER n TYPE bigint", "5000000000, 'c', 2", json!({"n": 5_000_000_000_u64, "note": "c", "size": 2})),
        ("DROP note", "8, 3", json!({"n": 8, "size": 3})),
    ] {
        let sql = format!(
            "SELECT tidings.suspend('t'); ALTER TABLE t {migration}; SELECT tidings.resume('t');
             INSERT INTO t VALUES (1); INSERT INTO t VALUES ({row})"
        );
        database.execute(&sql).await;
        let mut data = next(&mut events).await.data;
        data.as_object_mut().unwrap().remove("_op");
        assert_eq!(data, expected);
    }
}

#[tokio::test]
async fn an_event_that_breaks_what_its_type_publishes_keeps_its_position_and_arrives_as_an_error() {
    let (database, broker) = (watched().await, Broker::start());
    let _adapter = Adapter::start(&database, &broker);
    let mut events = subscribe::<Value>(&broker, "t").await;
    database.execute("INSERT INTO t VALUES (10)").await;
    assert_eq!(next(&mut events).await.data["id"], 10);

    database
        .execute("UPDATE tidings.notification_types SET publishes = 'ID < 5'; INSERT INTO t VALUES (11), (1)")
        .await;
    let error = in_time("the error arrives", events.next()).await.unwrap().unwrap_err();
    assert!(error.to_string().contains("ID < 5"), "{error}");
    assert_eq!(next(&mut events).await.position.sequence, 3);

    database.execute("UPDATE tidings.notification_types SET publishes = NULL; INSERT INTO t VALUES (12)").await;
    assert_eq!(next(&mut events).await.data["id"], 12);
}
