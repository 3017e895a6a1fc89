//! Tests of the model through its public interface. Those in `oracle` need PostgreSQL.

mod covering;
mod csv;
mod filters;
mod json;
mod oracle;
mod oracle_functions;
mod summaries;
mod types;
mod xml;

use tidings_model::{
    EventId, EventRef, EventType, Incarnation, Position,
    input::{Format, InputError, read_events},
};
use tidings_test_seed::{seeded_rng, setting};

/// A run of the usual size always asks the same questions, so that a failure points at the change under test. A larger
/// one explores.
fn oracle_rng() -> fastrand::Rng {
    let explores = setting("TIDINGS_TEST_FILTERS").or(setting("TIDINGS_TEST_SEED")).is_some();
    if explores { seeded_rng() } else { fastrand::Rng::with_seed(1) }
}

fn event_type(attributes: &str) -> EventType {
    EventType::parse("T", attributes, &[]).unwrap()
}

fn event<'a>(event_type: &'a EventType, data: &'a str) -> EventRef<'a> {
    let position = Position { incarnation: Incarnation(7), sequence: 42 };
    let time = "2005-01-14T11:48:23.12Z".parse().unwrap();
    EventRef {
        id: EventId(1),
        source: "shop",
        position,
        time,
        txid: None,
        effect: Default::default(),
        event_type,
        data: data.as_bytes(),
    }
}

/// The data of each event. The input is read whole and then a byte at a time, which must make no difference.
fn read(event_type: &EventType, format: Format, input: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    let read_by = |capacity| {
        let mut all = Vec::new();
        let outcome =
            read_events(event_type, format, std::io::BufReader::with_capacity(capacity, input.as_ref()), |event| {
                all.push(String::from_utf8(event.data.to_vec()).unwrap());
                Ok::<_, InputError>(())
            });
        outcome.map(|()| all).map_err(|error| error.to_string())
    };
    let whole = read_by(1 << 20);
    if input.as_ref().len() < 10_000 {
        assert_eq!(read_by(1).ok(), whole.clone().ok());
    }
    whole
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, impl ToString>, expected: &str) {
    let message = outcome.map_err(|error| error.to_string()).expect_err(expected);
    assert!(message.contains(expected), "{expected:?} is not in: {message}");
}

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

/// `text` with a few of its characters replaced by pieces of itself or by troublesome ones.
fn mangle(rng: &mut fastrand::Rng, text: &str) -> String {
    let mut chars: Vec<char> = text.chars().collect();
    for _ in 0..rng.u8(1..4) {
        let (at, from) = (rng.usize(..chars.len()), rng.usize(..chars.len()));
        let piece = match rng.u8(..3) {
            0 => chars[from..].iter().take(rng.usize(..12)).copied().collect(),
            1 => vec![rng.choice("é😀\0\\\"'-.:,;{}[]()<>&9e \n".chars().collect::<Vec<_>>()).unwrap()],
            _ => vec!['9'; rng.usize(..24)],
        };
        chars.splice(at..at + rng.usize(..2), piece);
    }
    chars.into_iter().collect()
}

#[test]
fn damaged_input_is_refused_or_gives_data_that_reads_back_the_same() {
    let all = event_type(
        "a int, b numeric(9,2), c real, d timestamptz, e interval, f text[], g jsonb, h bytea, i date, j time",
    );
    let samples = [
        (
            Format::Json,
            r#"[{"a":1,"b":2.5e1,"c":"1e9","d":"2005-01-14T11:48:23.1+01:00","e":"P1.5DT2H","f":["x\n"],"g":{"k":[1e2]}}]"#,
        ),
        (
            Format::Csv,
            "a;b;d;e;f;h;i;j\n1;\"1.234,5\";14 Jan 2005 1:02 PM;1.5 days -02:03:04 ago;\"{a,\"\"b\"\"}\";\\x00;14/1/2005;1:02\n",
        ),
        (
            Format::Xml,
            "<hermes><notify type='T'><a>1</a><f><![CDATA[[\"<\"]]]></f><g>&quot;&#233;&quot;</g><_x0069_/></notify></hermes>",
        ),
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for (format, sample) in samples {
        assert_eq!(read(&all, format, sample).unwrap().len(), 1);
        for input in (0..700).map(|_| mangle(&mut rng, sample)) {
            for data in read(&all, format, &input).unwrap_or_default() {
                assert_eq!(read(&all, Format::Json, &data), Ok(vec![data]), "{input}");
            }
        }
    }
}
