//! `tidings demo`: what it prints, that its suggestions work, and that it leaves nothing behind.

use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};
use tempfile::TempDir;
use tidings_tests::{Process, Run, Signal, binary, eventually_blocking, http, tidings};

/// The demo's temporary folder, which PostgreSQL's account can enter when the tests run as root.
fn scratch() -> TempDir {
    let folder = TempDir::with_prefix_in("tidings-test-", "/tmp").unwrap();
    std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
    folder
}

fn start(scratch: &TempDir) -> Process {
    let demo = tidings(&["demo"]).env("TMPDIR", scratch.path()).spawn();
    demo.wait_for_stderr("Ctrl-C");
    demo
}

fn files(scratch: &TempDir) -> Vec<String> {
    scratch.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// The suggested command that contains `text`, as it would be pasted.
fn suggestion(narration: &str, text: &str) -> String {
    let found = narration.split("\n\n").find(|paragraph| paragraph.starts_with("    ") && paragraph.contains(text));
    found.unwrap_or_else(|| panic!("no command with {text:?} in:\n{narration}")).trim().to_owned()
}

fn paste(narration: &str, text: &str) -> Process {
    Run::program("sh").args(&["-c", &format!("exec {}", suggestion(narration, text))]).spawn()
}

fn postgres_port(narration: &str) -> u16 {
    let psql = suggestion(narration, "psql");
    psql.split(' ').skip_while(|word| *word != "-p").nth(1).unwrap().parse().unwrap()
}

fn postgres_listens(narration: &str) -> bool {
    TcpStream::connect(("127.0.0.1", postgres_port(narration))).is_ok()
}

fn stock(event: &Value) -> String {
    format!("{} {}", event["data"]["productId"].as_str().unwrap(), event["data"]["unitsInStock"])
}

#[test]
fn count_ends_it_after_that_many_filtered_events() {
    let scratch = scratch();
    let demo = tidings(&["demo", "--count", "5"]).env("TMPDIR", scratch.path()).run().success();

    let printed: Vec<_> = demo.json_lines().iter().map(stock).collect();
    assert_eq!(printed, ["NES206 342", "NES206 275", "NES206 320", "NES206 349", "NES206 348"]);
    assert_eq!(files(&scratch), [""; 0]);
    assert!(!postgres_listens(&demo.stderr));
}

#[test]
fn the_suggested_commands_work_as_printed() {
    let scratch = scratch();
    let mut demo = start(&scratch);
    let narration = demo.stderr();
    let (mut curl, mut table) = (paste(&narration, "curl"), paste(&narration, "subscribe"));

    paste(&narration, "psql").finish().success();

    assert_eq!([(); 4].map(|()| stock(&demo.next_json())), ["NES206 342", "NES206 275", "NES206 320", "NES206 222"]);
    let events = std::iter::repeat_with(|| curl.next_line()).filter(|line| line.contains("specversion"));
    let events = events.map(|line| stock(&serde_json::from_str(line.trim_start_matches("data:")).unwrap()));
    assert_eq!(events.take(3).collect::<Vec<_>>(), ["TEA114 250", "NES206 275", "NES206 222"]);
    while !table.next_line().contains("TEA114") {}

    let editor = suggestion(&narration, "/#/rules");
    let (console, place) = editor.split_once("#/rules?").unwrap();
    assert!(http::get(console).send().text().contains("<title>Tidings"));
    let password = narration.split("give the password ").nth(1).unwrap().split(',').next().unwrap();
    let mut login = json!({"password": password});
    for (name, value) in place.split('&').filter_map(|pair| pair.split_once('=')) {
        login[name] = value.parse::<u16>().map_or(json!(value), Value::from);
    }
    let store = http::post(format!("{console}v1/console/rules")).json(&json!({"login": login})).send().json();
    assert_eq!(store["rules"][0]["name"], "R1", "{store}");
    demo.signal(Signal::SIGINT);
    demo.finish().success();
}

#[test]
fn its_database_asks_other_users_for_a_password() {
    let scratch = scratch();
    let mut demo = start(&scratch);

    let over_tcp = format!("{} --no-password -h 127.0.0.1", suggestion(&demo.stderr(), "psql"));
    Run::program("sh").args(&["-c", &over_tcp]).run().exits_with(2).says("no password supplied");
    demo.signal(Signal::SIGINT);
    demo.finish().success();
}

#[test]
fn every_request_to_stop_leaves_nothing_behind() {
    let demos = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP].map(|signal| {
        std::thread::spawn(move || {
            let scratch = scratch();
            let mut demo = start(&scratch);
            assert!(postgres_listens(&demo.stderr()) && files(&scratch).len() == 2);

            demo.signal(signal);

            assert!(!postgres_listens(&demo.finish().success().stderr), "after {signal}");
            assert_eq!(files(&scratch), [""; 0], "after {signal}");
        })
    });
    demos.into_iter().for_each(|demo| demo.join().unwrap());
}

#[test]
fn a_signal_while_it_starts_leaves_nothing_behind() {
    let scratch = scratch();
    let mut demo = tidings(&["demo"]).env("TMPDIR", scratch.path()).spawn();
    eventually_blocking("the server's folder exists", || !files(&scratch).is_empty());

    demo.signal(Signal::SIGINT);

    demo.finish().success();
    assert_eq!(files(&scratch), [""; 0]);
}

#[test]
fn a_closed_pipe_ends_it_even_when_no_event_follows() {
    let scratch = scratch();
    let pipeline = Run::program("bash").args(&["-o", "pipefail", "-c", "\"$0\" demo | head -n 3"]).arg(binary());

    assert_eq!(pipeline.env("TMPDIR", scratch.path()).run().success().json_lines().len(), 3);
    assert_eq!(files(&scratch), [""; 0]);
}

#[test]
fn its_database_does_not_outlive_a_sigkill() {
    let scratch = scratch();
    let mut demo = start(&scratch);

    demo.kill();

    let database_is_gone = || files(&scratch).iter().all(|name| !name.starts_with("tidings-pg-"));
    eventually_blocking("the server's folder is removed", database_is_gone);
    eventually_blocking("the server has ended", || !postgres_listens(&demo.stderr()));
}

#[test]
fn missing_server_programs_are_named() {
    let scratch = scratch();
    let demo = tidings(&["demo"]).env("TIDINGS_PG_BIN", scratch.path()).run();
    demo.exits_with(1).says("has no program `initdb`");
}
