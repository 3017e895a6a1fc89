//! Plays requests, commands and SQL that are kept as text, and compares the answers with those that the text expects.
//!
//! ```text
//! # A comment
//! POST /v1/types/T/events?source={{name}}
//!   > Idempotency-Key: a header
//!   {"n": "the body, or a command's input"}
//!   = {"count": 1}
//! $ tidings types --json
//!   ~ [{"types": [{"name": "T"}]}]
//! SQL
//!   SELECT count(*) FROM t
//!   = [1]
//! ```
//!
//! `=` gives the answer, and `~` repeats the step until it has that answer. A status may come before the JSON; without
//! one the step must succeed. The answer of a stream, a command or SQL is the list of its lines, less the notices
//! `ready` and `cursor`; that of a failed command is its standard error.
//!
//! An expected object names only the members that matter, and `null` is also a missing one. `"*"` is any value, and
//! `"*words"` any text that has those words. `{{acks}}` stands for the acknowledgements of the last pull.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::process::parse_json;
use crate::{Database, PATIENCE, Run, binary, http};

const PAUSE: Duration = Duration::from_millis(50);

/// Plays transcripts against one broker, and perhaps a database.
pub struct Player<'a> {
    /// `broker` is the broker's URL, and `token` goes with each request and command.
    values: BTreeMap<String, String>,
    database: Option<&'a Database>,
}

#[derive(Default)]
struct Step<'a> {
    head: &'a str,
    headers: Vec<&'a str>,
    input: String,
    expected: String,
    is_repeated: bool,
}

impl<'a> Player<'a> {
    /// A player for the broker at this URL.
    pub fn new(broker: &str) -> Self {
        Self { values: [("broker".into(), broker.into())].into(), database: None }
    }

    /// Sends SQL to this database, whose URL is `{{database}}`.
    pub fn database(&mut self, database: &'a Database) -> &mut Self {
        self.database = Some(database);
        self.set("database", database.url())
    }

    /// Gives `{{name}}` a value.
    pub fn set(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.values.insert(name.into(), value.to_string());
        self
    }

    /// Plays the transcript at this path, which is relative to the system tests' folder.
    pub fn play(&mut self, path: &str) {
        let text = std::fs::read_to_string(format!("{}/tests/system/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let steps = steps(&text);
        assert!(!steps.is_empty(), "{path} is empty");
        for (line, step) in steps {
            let expected = self.fill(&step.expected);
            let (status, json) = expected.split_at(expected.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
            let (status, json) = (status.parse().ok(), (!json.trim().is_empty()).then(|| parse_json(json)));
            let deadline = Instant::now() + PATIENCE;
            loop {
                let (got, answer) = self.take(&step);
                let has_status = status.map_or(matches!(got, 0 | 200..300), |status: i32| status == got);
                if has_status && json.as_ref().is_none_or(|json| fits(json, &answer)) {
                    break;
                }
                assert!(
                    step.is_repeated && Instant::now() < deadline,
                    "{path}:{line}: {}\nexpected {expected}\ngot {got} {:.6000}",
                    step.head,
                    answer.to_string()
                );
                std::thread::sleep(PAUSE);
            }
        }
    }

    fn fill(&self, text: &str) -> String {
        self.values.iter().fold(text.into(), |text, (name, value)| text.replace(&format!("{{{{{name}}}}}"), value))
    }

    fn take(&mut self, step: &Step<'_>) -> (i32, Value) {
        let (head, input) = (self.fill(step.head), self.fill(&step.input));
        let run = match head.split_once(' ').unwrap_or((&head, "")) {
            ("SQL", _) => self.database.expect("the player has a database").psql(&input),
            ("$", command) => self.shell(command).stdin(input),
            (method, path) => return self.request(method, path, &step.headers, input),
        };
        let outcome = run.run();
        match outcome.status.code() {
            Some(0) => (0, lines(&outcome.stdout)),
            code => (code.unwrap_or(-1), outcome.stderr.into()),
        }
    }

    fn shell(&self, command: &str) -> Run {
        let path = format!("{}:{}", binary().parent().unwrap().display(), std::env::var("PATH").unwrap());
        let run = Run::program("bash").args(&["-o", "pipefail", "-ec", command]).env("PATH", path);
        let run = run.env("TIDINGS_BROKER", &self.values["broker"]);
        self.values.get("token").into_iter().fold(run, |run, token| run.env("TIDINGS_TOKEN", token))
    }

    fn request(&mut self, method: &str, path: &str, headers: &[&str], body: String) -> (i32, Value) {
        let mut all = BTreeMap::from([("Accept", "application/x-ndjson, application/json".to_owned())]);
        all.extend(self.values.get("token").map(|token| ("Authorization", format!("Bearer {token}"))));
        for header in headers {
            let (name, value) = header.split_once(": ").expect("a header has a name and a value");
            all.insert(name, self.fill(value));
        }
        let content_type = all.remove("Content-Type").unwrap_or("application/json".into());
        let escape = |c: char| if " \"<>".contains(c) { format!("%{:02X}", c as u8) } else { c.into() };
        let url = self.values["broker"].clone() + &path.chars().map(escape).collect::<String>();
        let request = all.iter().fold(http::request(method, url), |request, (name, value)| request.header(name, value));
        let mut response = if body.is_empty() { request } else { request.body(&content_type, body) }.send();
        let is_stream = response.header("content-type").is_some_and(|kind| kind.contains("ndjson"));
        let answer = if is_stream { lines(&response.text()) } else { json_or_text(&response.text()) };
        if let Some(messages) = answer["messages"].as_array() {
            self.set("acks", messages.iter().map(|message| message["ack"].clone()).collect::<Value>());
        }
        (response.status.into(), answer)
    }
}

/// Each with the number of its first line.
fn steps(text: &str) -> Vec<(usize, Step<'_>)> {
    let mut steps: Vec<(usize, Step<'_>)> = Vec::new();
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        let Some(line) = line.strip_prefix("  ") else {
            steps.push((number, Step { head: line, ..Step::default() }));
            continue;
        };
        let (_, step) = steps.last_mut().expect("a transcript begins with a step");
        match line.split_at_checked(2) {
            _ if !step.expected.is_empty() => step.expected += line,
            Some(("> ", header)) => step.headers.push(header),
            Some((sign @ ("= " | "~ "), answer)) => {
                (step.is_repeated, step.expected) = (sign == "~ ", format!("{answer} "))
            }
            _ => step.input.extend([line, "\n"]),
        }
    }
    steps
}

fn json_or_text(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

fn lines(text: &str) -> Value {
    text.lines().map(json_or_text).filter(|line| line["notice"] != "ready" && line["notice"] != "cursor").collect()
}

fn fits(expected: &Value, got: &Value) -> bool {
    match (expected, got) {
        (Value::Object(members), Value::Object(_)) => members.iter().all(|(name, value)| fits(value, &got[name])),
        (Value::Array(expected), Value::Array(got)) => {
            expected.len() == got.len() && expected.iter().zip(got).all(|(expected, got)| fits(expected, got))
        }
        (Value::String(any), _) if any == "*" => !got.is_null(),
        (Value::String(words), Value::String(text)) if words.starts_with('*') => text.contains(&words[1..]),
        _ => expected == got,
    }
}
