//! The README's examples, run as written but for the addresses of this test's own servers.

mod example;

use serde_json::Value;
use tempfile::TempDir;
use tidings_tests::{Database, Process, Run, binary, eventually, http, in_time};

const README: &str = include_str!("../../../../README.md");

/// The fenced blocks in one language.
fn blocks(language: &str) -> Vec<&'static str> {
    let blocks = README.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// Starts a command line in `folder`, with the binary under test on the path.
fn shell(line: &str, folder: &TempDir, variable: (&str, &str)) -> Process {
    let path = format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
    let script = format!("cd \"$0\" && exec {line}");
    Run::program("sh").args(&["-c", &script]).arg(folder.path()).env("PATH", path).env(variable.0, variable.1).spawn()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_walkthrough_gives_the_event_that_it_shows() {
    let ([_, start, subscribe, _], [rule, change]) = (&blocks("sh")[..], &blocks("sql")[..]) else {
        panic!("the README has other examples than this test runs");
    };
    assert_eq!(blocks("rust"), [include_str!("example.rs")]);
    let shown: Value = serde_json::from_str(blocks("json")[0]).unwrap();

    let (database, folder) = (Database::new().await, TempDir::new().unwrap());
    let start = start.replace("postgres://app@localhost/shop", &format!("'{}'", database.url()));
    let broker = shell(&start, &folder, ("TIDINGS_LISTEN", "127.0.0.1:0"));
    let url = broker.wait_for_stderr("listening on").rsplit(' ').next().unwrap().to_owned();
    broker.wait_for_stderr("draining");
    database.psql(rule).run().success();
    eventually("the type is known", async || http::get(format!("{url}/v1/types/LowStock")).send().status == 200).await;

    let subscribe = subscribe.replace("http://127.0.0.1:8433", &url);
    let mut subscribers = subscribe.lines().map(|line| shell(line, &folder, ("TIDINGS_BROKER", &url)));
    let (mut command, mut curl) = (subscribers.next().unwrap(), subscribers.next().unwrap());
    command.wait_for_stderr("subscribed");
    while curl.next_line() != "event: ready" {}
    database.psql(change).run().success();

    let printed = command.next_json();
    assert!(printed.as_object().unwrap().keys().eq(shown.as_object().unwrap().keys()), "{printed}");
    for member in ["specversion", "type", "sequence", "data"] {
        assert_eq!(printed[member], shown[member]);
    }
    while !curl.next_line().contains(printed["id"].as_str().unwrap()) {}

    let (reorder, mut reordered) = tokio::sync::mpsc::unbounded_channel();
    tokio::select! {
        ended = example::watch_stock(&url, |id, stock| reorder.send((id.to_owned(), stock)).unwrap()) => panic!("{ended:?}"),
        first = in_time("the example gets the event", reordered.recv()) => assert_eq!(first, Some(("NES206".into(), 342))),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_network_example_joins_two_brokers() {
    let example = blocks("sh")[3];
    assert!(include_str!("../../../../docs/network.md").contains(example));
    let [first, second, list] = example.lines().collect::<Vec<_>>()[..] else { panic!("{example}") };
    let folder = TempDir::new().unwrap();
    let first = shell(first, &folder, ("TIDINGS_LISTEN", "127.0.0.1:0"));
    let url = first.wait_for_stderr("listening on").rsplit(' ').next().unwrap().to_owned();
    let second = second.replace(":8434", ":0").replace("http://127.0.0.1:8433", &url);
    let _second = shell(&second, &folder, ("TIDINGS_LOG", "info"));
    let listed = || shell(list, &folder, ("TIDINGS_BROKER", &url)).finish().success().stdout;
    eventually("both are listed", async || listed().matches("alive").count() == 2).await;
}
