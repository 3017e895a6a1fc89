//! A type with every kind of attribute, and events with ordinary, extreme and missing values.

use std::sync::LazyLock;

use tidings_model::{Effect, EventId, EventRef, EventType, Incarnation, Position, Timestamp, input::canonicalize};

const ATTRIBUTES: &str = "id int, ok boolean, small smallint, big bigint, n numeric, price numeric(9,2), r real, \
    d double precision, s text, v varchar(8), c char(4), day date, t time, ts timestamp, tz timestamptz, i interval, \
    u uuid, b bytea, j json, doc jsonb, tags text[], ns int[]";

const VALUES: [&str; 5] = [
    r#"{"id":1,"ok":true,"small":2,"big":3,"n":1.5,"price":9.99,"r":0.1,"d":2.5,"s":"abc é😀","v":"a%_","c":"a",
        "day":"2005-01-14","t":"11:48:23.12","ts":"2005-01-14T11:48:23","tz":"2005-01-14T11:48:23Z","i":"1 day 02:00",
        "u":"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11","b":"\\x00ff","j":{"a":[1,null]},"doc":{"a":{"b":[1,"x"]},"c":2},
        "tags":["a","b",null],"ns":[1,2,3]}"#,
    r#"{"id":2147483647,"ok":false,"small":32767,"big":9223372036854775807,"n":1e40,"price":9999999.99,"r":3.4e38,
        "d":1.7e308,"s":"","v":"","c":"","day":"5874897-12-31","t":"24:00","ts":"294276-12-31T23:59:59.999999",
        "tz":"294276-12-31T23:59:59Z","i":"178956970 years 2147483647 days","b":"","j":"x","doc":[],"tags":[],
        "ns":[[1,2],[3,null]]}"#,
    r#"{"id":-2147483648,"small":-32768,"big":-9223372036854775808,"n":-1e-40,"price":0,"r":-0,"d":5e-324,"s":" 1 ",
        "day":"4713-01-01 BC","t":"00:00","ts":"4713-01-01 00:00 BC","tz":"4713-01-01 00:00 BC",
        "i":"-178956970 years -2147483648 days","doc":0}"#,
    r#"{"id":1,"big":0,"n":"NaN","r":"-Infinity","d":"NaN","s":"1","day":"infinity","ts":"-infinity","tz":"infinity"}"#,
    "{}",
];

pub static TYPE: LazyLock<EventType> = LazyLock::new(|| EventType::parse("T", ATTRIBUTES, &["id"]).unwrap());

/// The data of some events of [`TYPE`].
pub static ROWS: LazyLock<[Vec<u8>; 5]> =
    LazyLock::new(|| VALUES.map(|json| canonical(&TYPE, json.as_bytes()).expect(json)));

pub fn canonical(event_type: &EventType, json: &[u8]) -> Result<Vec<u8>, String> {
    let mut data = Vec::new();
    canonicalize(event_type, 1, json, &mut data).map(|()| data).map_err(|error| error.to_string())
}

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_micros((1_105_703_300 + second) * 1_000_000)
}

pub fn event<'a>(event_type: &'a EventType, data: &'a [u8]) -> EventRef<'a> {
    let position = Position { incarnation: Incarnation(7), sequence: 42 };
    EventRef {
        id: EventId(1),
        source: "shop",
        position,
        time: at(0),
        txid: None,
        effect: Effect::Upsert,
        event_type,
        data,
    }
}
