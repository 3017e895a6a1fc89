//! The client commands, run as a user runs them against a broker.

use std::{fs, process::Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use tidings_tests::{Broker, Outcome, Signal, binary, eventually_blocking, tidings};

fn broker_with(type_name: &str, attributes: &str) -> Broker {
    let broker = Broker::start();
    broker.tidings(&["advertise", type_name, attributes]).run().success();
    broker
}

fn publish(broker: &Broker, input: impl Into<Vec<u8>>) -> Outcome {
    broker.tidings(&["publish", "T"]).stdin(input).run()
}

fn history(broker: &Broker, args: &[&str]) -> Outcome {
    broker.tidings(&["subscribe", "T", "--from", "start", "--until", "now"]).args(args).run()
}

fn numbers(outcome: Outcome) -> Vec<u64> {
    outcome.success().json_lines().iter().map(|event| event["data"]["n"].as_u64().unwrap()).collect()
}

/// CSV with the rows `1..=count`, each of about `width` bytes.
fn csv(count: u64, width: usize) -> String {
    let padding = "x".repeat(width);
    (1..=count).fold("n,pad\n".to_owned(), |csv, n| csv + &format!("{n},{padding}\n"))
}

#[test]
fn every_format_is_published_and_reaches_a_filtered_subscriber() {
    let broker = broker_with("T", "n int, name text");
    let mut subscriber = broker.subscribe(&["T", "--filter", "n <> 2", "--count", "4"]);
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("rows.CSV");
    fs::write(&file, "Name;N\r\nd;4\r\n").unwrap();

    publish(&broker, r#"[{"n":1},{"n":2}]"#).success().says("published 2 events");
    publish(&broker, r#"<hermes><notify type="T"><n>3</n></notify></hermes>"#).success();
    broker.tidings(&["publish", "T"]).arg(&file).run().success();
    broker.tidings(&["publish", "T", "-"]).env("TIDINGS_FORMAT", "csv").stdin("[title]\nn\n5\n").run().success();
    assert_eq!(numbers(subscriber.finish()), [1, 3, 4, 5]);
}

#[test]
fn a_large_file_is_stored_in_order_unless_its_last_row_is_bad() {
    let broker = broker_with("T", "n int, pad text");
    let rows = csv(2000, 10_000);
    publish(&broker, rows.clone() + "many,x\n")
        .exits_with(2)
        .says("row 2001 (line 2002): attribute \"n\"")
        .says("nothing was published");
    assert_eq!(history(&broker, &[]).success().stdout, "");
    publish(&broker, rows).success().says("published 2000 events");
    assert_eq!(numbers(history(&broker, &[])), (1..=2000).collect::<Vec<_>>());
}

#[test]
fn a_row_that_breaks_the_sources_promise_stores_nothing() {
    let broker = Broker::start();
    broker.tidings(&["advertise", "T", "n int, pad text", "--source", "low", "--where", "n < 600"]).run().success();
    broker
        .tidings(&["publish", "T", "--source", "low"])
        .stdin(csv(600, 10_000))
        .run()
        .exits_with(2)
        .says("row 600")
        .says("n < 600");
    assert_eq!(history(&broker, &[]).success().stdout, "");
}

#[test]
fn an_interrupted_publish_says_which_rows_are_stored() {
    let broker = broker_with("T", "n int, pad text");
    let mut first = broker.subscribe(&["T", "--count", "1"]);
    let mut publisher = broker.tidings(&["publish", "T"]).stdin(csv(4000, 10_000)).spawn();
    first.next_line();
    publisher.signal(Signal::SIGINT);
    let stderr = publisher.finish().exits_with(1).says("of 4000 rows are stored").stderr;
    let figure = |before: &str| stderr.split_once(before).unwrap().1.split(' ').next().unwrap().parse::<u64>().unwrap();
    let (sure, in_doubt) = (figure("the first "), figure("the next "));
    let stored = numbers(history(&broker, &[]));
    assert!(
        [sure, sure + in_doubt].iter().any(|&count| stored.iter().copied().eq(1..=count)),
        "{} stored: {stderr}",
        stored.len()
    );
}

#[test]
fn what_subscribe_prints_is_published_again_unchanged() {
    let attributes = r#""a b" text, empty text, none text, big bigint, at timestamptz, doc json, list numeric[]"#;
    let data = json!({"a b": "<&>\u{1}\n]]>", "empty": "", "none": null, "big": 9_007_199_254_740_993_u64,
                      "at": "0044-03-15T12:00:00+00:00 BC", "doc": {"k": "v"}, "list": [1.5, "NaN", null]});
    let origin = broker_with("T", attributes);
    let event = json!({"specversion": "1.0", "type": "T", "time": "2005-01-14T11:48:23.120Z", "data": data});
    publish(&origin, format!("{event:#}{event}")).success();

    let copy = broker_with("T", attributes);
    for args in [["--format", "json"], ["--numbers", "string"], ["--format", "xml"]] {
        let printed = history(&origin, &args).success().stdout;
        assert_eq!(printed.lines().count(), 2);
        publish(&copy, printed).success();
    }
    let copied = history(&copy, &[]).success().json_lines();
    assert_eq!(copied.iter().map(|event| &event["data"]).collect::<Vec<_>>(), [&data; 6]);
    assert_eq!(copied[0]["time"], "2005-01-14T11:48:23.120Z");
}

#[test]
fn a_cursor_file_resumes_exactly_after_a_count_or_a_signal() {
    let broker = broker_with("T", "n int, pad text");
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("cursor");
    let file = ["--cursor-file", path.to_str().unwrap()];
    broker.subscribe(&["T", file[0], file[1]]).kill();
    publish(&broker, csv(20_000, 100)).success();

    let mut seen = numbers(broker.tidings(&["subscribe", "T", "--count", "7"]).args(&file).run());
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let mut subscriber = broker.subscribe(&["T", "--from", "start", file[0], file[1]]);
        seen.push(subscriber.next_json()["data"]["n"].as_u64().unwrap());
        subscriber.signal(signal);
        seen.extend(numbers(subscriber.finish()));
    }
    assert!(seen.len() < 20_000, "the signals came too late to show anything");
    seen.extend(numbers(history(&broker, &file)));
    assert_eq!(seen, (1..=20_000).collect::<Vec<_>>());
}

#[test]
fn an_idle_subscriber_saves_its_cursor_and_a_damaged_file_is_left_alone() {
    let broker = broker_with("T", "n int");
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("cursor");
    let file = ["--cursor-file", path.to_str().unwrap()];
    let mut subscriber = broker.subscribe(&["T", file[0], file[1]]);
    publish(&broker, r#"{"n":1}"#).success();
    subscriber.next_line();
    eventually_blocking("the saved cursor is past the event", || {
        let cursor = fs::read_to_string(&path).unwrap();
        numbers(broker.tidings(&["subscribe", "T", "--until", "now", "--from", &cursor]).run()).is_empty()
    });
    subscriber.kill();

    fs::write(&path, "my notes").unwrap();
    history(&broker, &file).exits_with(2).says("not a cursor");
    assert_eq!(fs::read_to_string(&path).unwrap(), "my notes");
}

#[test]
fn a_closed_pipe_ends_a_subscriber_quietly() {
    let broker = broker_with("T", "n int, pad text");
    publish(&broker, csv(1000, 1000)).success();
    let mut command = std::process::Command::new(binary());
    command.env_clear().args(["subscribe", "T", "--from", "start", "--until", "now", "--broker", &broker.url()]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b"subscribed\n"[..]));
}

#[test]
fn a_table_has_a_header_and_no_control_characters() {
    let broker = broker_with("T", "name text, n int");
    let event =
        json!({"specversion": "1.0", "type": "T", "time": "2005-01-14T11:48:23Z", "data": {"name": "a\u{1b}[2J\nb"}});
    broker.tidings(&["publish", "T", "--source", "shop"]).stdin(event.to_string()).run().success();
    let expected = "_time                     _source  name           n\n\
                    2005-01-14T11:48:23.000Z  shop     a\\u{1b}[2J\\nb  NULL\n";
    assert_eq!(history(&broker, &["--format", "table"]).success().stdout, expected);
}

#[test]
fn types_are_listed_replaced_removed_and_restored_from_xml() {
    let broker = Broker::start();
    let listed = || broker.tidings(&["types", "--json"]).run().success().json();
    let mut waiting = broker.tidings(&["subscribe", "T", "--wait", "--from", "start", "--count", "1"]).spawn();
    broker.tidings(&["advertise", "T", "n integer, note text", "--key", "n"]).run().success();
    broker.tidings(&["publish", "T", "--source", "shop"]).stdin("n\n7").run().success();
    assert_eq!(numbers(waiting.finish()), [7]);
    assert!(broker.tidings(&["types"]).run().success().stdout.contains("n int, note text"));
    assert!(broker.tidings(&["sources"]).run().success().stdout.contains("1 to 1"));
    let sources = broker.tidings(&["sources"]).env("TIDINGS_JSON", "1").run().success().json();
    assert!(sources.as_array().unwrap().iter().any(|source| source["name"] == "shop" && source["last"] == 1));
    let (original, xml) = (listed()[0]["version"].clone(), broker.tidings(&["types", "--xml"]).run().success().stdout);

    broker.tidings(&["advertise", "T", "n int"]).run().exits_with(2).says("drops \"note\"");
    broker.tidings(&["advertise", "T", "n int", "--replace"]).run().success();
    assert_eq!(listed()[0]["attributes"], json!([{"name": "n", "type": "int"}]));
    broker.tidings(&["advertise", "T", "--remove"]).run().success();
    assert_eq!(listed(), Value::Array(Vec::new()));
    broker.tidings(&["advertise", "--xml", "-", "--replace"]).stdin(xml).run().success();
    assert_eq!(listed()[0]["version"], original);
}

#[test]
fn bad_input_exits_with_2_and_an_absent_broker_with_1() {
    let mut broker = broker_with("Stock", "unitsInStock int");
    for (args, expected) in [
        (&["advertise", "U", "a integr"][..], "did you mean integer?"),
        (&["advertise", "U"], "give one of"),
        (&["publish", "Stok"], "Stock"),
        (&["publish", "Stock", "no-such-file.csv"], "cannot read no-such-file.csv"),
        (&["subscribe", "Stok"], "Stock"),
        (&["subscribe", "Stock", "--filter", "unitsInStok > 1"], "^^^^^^^^^^^ did you mean unitsInStock?"),
        (&["subscribe", "Stock", "--from", "yesterday"], "cannot start from"),
    ] {
        assert_eq!(broker.tidings(args).run().exits_with(2).says(expected).stdout, "");
    }
    broker.kill();
    tidings(&["types"]).env("TIDINGS_BROKER", broker.url()).run().exits_with(1).says(&broker.address());
}
