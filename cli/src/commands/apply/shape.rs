//! The keys that a file may have, and what each takes. They are the members of the HTTP routes' bodies.

/// What a value must be.
pub enum Shape {
    Text,
    /// Text of 1 to 255 bytes, without control characters.
    Name,
    Flag,
    /// A whole number from 0 up to this.
    Count(u64),
    /// A length of time.
    Length,
    /// One length of time, or a list.
    Lengths,
    Start,
    Word(&'static [&'static str]),
    /// Text, or where to find it.
    Secret,
    List(&'static Shape),
    /// A table whose keys are names that the user chooses.
    Each(&'static Shape),
    /// A table of these keys, of which it needs the first so many.
    Table(&'static [(&'static str, Shape)], usize),
    /// A table with exactly one of these keys.
    Either(&'static [(&'static str, Shape)]),
}

use Shape::{Count, Each, Either, Flag, Length, Lengths, List, Name, Secret, Start, Table, Text, Word};

pub const FILE: Shape =
    Table(&[("views", Each(&VIEW)), ("subscriptions", Each(&SUBSCRIPTION)), ("roles", Each(&ROLE))], 0);

pub const SECRET_SOURCE: Shape = Either(&[("env", Text), ("file", Text)]);

const ON_GAP: Shape = Word(&["fail", "skip"]);
const SMALL_COUNT: Shape = Count(u32::MAX as u64);

const VIEW: Shape = Table(
    &[("query", Text), ("from", Start), ("lateness", Length), ("max_state_bytes", Count(u64::MAX)), ("on_gap", ON_GAP)],
    1,
);

const SUBSCRIPTION: Shape = Table(
    &[
        ("type", Text),
        ("filter", Text),
        ("from", Start),
        ("ordered", Word(&["key", "source", "none"])),
        ("ack_wait", Length),
        ("max_attempts", SMALL_COUNT),
        ("backoff", Lengths),
        ("on_gap", ON_GAP),
        ("wait", Flag),
        ("sink", Either(&[("webhook", WEBHOOK), ("amqp", AMQP)])),
    ],
    1,
);

const WEBHOOK: Shape = Table(
    &[
        ("url", Secret),
        ("secret", Secret),
        ("headers", Each(&Secret)),
        ("timeout", Length),
        ("concurrency", SMALL_COUNT),
    ],
    1,
);

const AMQP: Shape =
    Table(&[("url", Secret), ("exchange", Text), ("routing_key", Text), ("format", Word(&["json", "xml"]))], 1);

const ROLE: Shape = Table(
    &[
        ("advertise", List(&Text)),
        ("publish", List(&Table(&[("type", Text), ("source", Name)], 1))),
        ("subscribe", List(&Table(&[("type", Text), ("where", Text), ("attributes", List(&Text))], 1))),
        ("subscriptions", List(&Text)),
        ("monitor", Flag),
    ],
    0,
);

impl Shape {
    /// For a message: "it must be …".
    pub fn described(&self) -> String {
        match self {
            Text | Name => "text in quotes".into(),
            Flag => "true or false".into(),
            Count(most) => format!("a whole number from 0 to {most}, without quotes"),
            Length => "a length of time, such as \"30s\"".into(),
            Lengths => "a length of time such as \"1s\", or a list of them".into(),
            Start => "\"now\", \"start\", \"latest\", a time or a cursor".into(),
            Word(words) => format!("one of {}", words.join(", ")),
            Secret => "{ env = \"NAME\" }, { file = \"path\" } or text in quotes".into(),
            List(_) => "a list in square brackets".into(),
            Each(_) => "a table with a key for each name".into(),
            Table(..) | Either(_) => "a table".into(),
        }
    }
}
