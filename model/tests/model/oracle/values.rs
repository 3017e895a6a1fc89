//! Published values come out as PostgreSQL prints them, and what PostgreSQL prints is read back unchanged.

use serde_json::json;
use tidings_model::{Attribute, EventType, input::canonicalize};
use tidings_pg_scratch::Postgres;
use tokio_postgres::Client;

use super::{connect, seeded_rng};

/// Types, and texts separated by `|` that PostgreSQL accepts or refuses for each.
const CASES: &[(&[&str], &str)] = &[
    (&["boolean"], "true|F| yes |off|1|0|2|maybe|"),
    (
        &["smallint", "int", "bigint"],
        "0|-0|+7|007| 42 |32767|32768|-32768|-32769|2147483648|9007199254740993|1.5|1e3|x|",
    ),
    (&["bigint"], "9223372036854775807|9223372036854775808|-9223372036854775808|-9223372036854775809"),
    (
        &["numeric", "numeric(5,2)", "numeric(3)", "numeric(2,2)", "numeric(40,10)"],
        "0|-0|-0.00|0.10|.5|5.|+1.50|007.10|1e3|1.50e1|15E-3|0e5|0e-3|-0.004|-0.005|0.995|999.994|999.995|-2.5|NaN|nan|\
         Infinity|-inf|123456789012345678901234567890.123456789012345|1e-20|1e200000|1e|.|-|1.2.3|--1|1 2|-NaN|",
    ),
    (
        &["real", "double precision"],
        "0|-0|0.1|1.0|100000|1000000|123456789|1e14|1e15|1e22|1e23|0.0001|0.00001|1.5e-7|33554450|2097152.25|5e-324|1e-45|\
         3.4028235e38|1e39|1.7976931348623157e308|1e309|1e-400|0e999|NaN|-Infinity|inf|.5|5.|1,5|",
    ),
    (
        &["text", "varchar(3)", "char(3)", "char"],
        "|a|a |abc  |abcd|é😀ß| a|\"\\/|\t\n\r|\u{1}\u{8}\u{c}|\u{7f}\u{2028}",
    ),
    (
        &["date"],
        "2005-01-14|2005-1-4|2005/01/14|20050114|2000-02-29|1900-02-29|2005-13-01|0000-01-01|0001-01-01|0001-12-31 BC|\
         0005-02-29 BC|0044-03-15 bc|4714-11-24 BC|4714-11-23 BC|12000-01-01|5874897-12-31|5874898-01-01|infinity|\
         -Infinity|epoch|2005-01-14 00:00:00|",
    ),
    (
        &["time", "time(0)", "time(2)"],
        "00:00|1:02:03|11:48:23.120|23:59:59.9999995|23:59:59.995|24:00:00|24:00:01|23:59:60|11:60|12:15 AM|12:15 pm|\
         1:15PM|13:15 PM|10:00:00Z|",
    ),
    (
        &["timestamp", "timestamp(0)", "timestamptz", "timestamptz(3)"],
        "2005-01-14|2005-01-14 11:48|2005-01-14T11:48:23.120Z|2005-01-14 11:48:23.5|1999-12-31 23:59:59.5|\
         2005-01-14 11:48:23.0000005|2005-01-14 11:48:23.1234567 UTC|2005-01-14 24:00|2005-01-14 3:04:05 PM|\
         0044-03-15 12:00 BC|12000-01-01 00:00:01|294276-12-31 23:59:58|294277-01-01|4714-11-24 BC|4714-11-23 BC|\
         infinity|-infinity|epoch|2005-02-30 10:00|2005-01-14 25:00|",
    ),
    (
        &["timestamptz"],
        "2005-01-14 00:30+01|2005-01-14T11:48:23-05:30|2005-01-14 11:48:23 +0545|0001-01-01 00:00:00+00:19:32|\
         2005-01-14 11:48+16",
    ),
    (
        &[
            "interval",
            "interval(0)",
            "interval day",
            "interval year",
            "interval year to month",
            "interval day to minute",
        ],
        "1 day|-1 day|2 days 03:04:05.678|1 year 14 mons|-1 year 2 mons -3 days 04:05:00|-1 days -00:00:01.5|90 minutes|\
         1.5 years|1.75 months|0.3 weeks|1.1 days|2.5 h|1h 30m|1500 ms|7 us|@ 3 days 2 hours ago|100:00:00|0 s|2 centuries|\
         P1Y2M3DT4H5M6.5S|P2W|PT-90M|3000000000 days|1 fortnight|1:61|day|",
    ),
    (&["interval"], "90|-1.5|3 04:05:06"),
    (
        &["uuid"],
        "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11|{a0eebc999c0b4ef8bb6d6bb9bd380a11}|a0ee-bc99-9c0b-4ef8-bb6d-6bb9-bd38-0a11|\
         a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1|g0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|",
    ),
    (&["bytea"], r"|\x|\x00fF|\xde ad|\x0|\xzz|abc|a\\b\000\377é|\9"),
];

/// Types, and JSON values for each.
const JSON_CASES: &[(&str, &str)] = &[
    ("json", r#"{"b":1,  "a":[1.0e1, "\u00e9"], "b":null}|[]|1.50|true"#),
    (
        "jsonb",
        r#"{"bb":1,"c":[1.0e1,-0,1E-2,"\u00e9\/\n"],"ab":{},"c2":[],"bb":{"x":null}}|[[],[true]]|1.50|["\u0000"]"#,
    ),
    ("int[]", r#"[]|[1,null,"3"]|[[1,2],[3,4]]|[[1,2],[3]]|[[1],2]|[1.5]|[[[[[[[1]]]]]]]|7"#),
    ("varchar(3)[]", r#"["a,b","{\"}",null,"NULL"]|["null",""]"#),
    ("numeric(4,1)[]", r#"[1,"NaN",2.25]"#),
    ("timestamptz[]", r#"["2005-01-14 11:48+01","infinity"]"#),
    ("jsonb[]", r#"[{"k":"a,{b}"},null,1]"#),
];

#[tokio::test]
async fn text_is_stored_or_refused_as_postgresql_does_it() {
    let mut oracle = Oracle::start().await;
    for (types, texts) in CASES {
        for type_name in *types {
            for text in texts.split('|') {
                oracle.compare(type_name, &json!(text).to_string()).await;
            }
        }
    }
    oracle.assert_agreement();
}

#[tokio::test]
async fn json_and_arrays_are_stored_or_refused_as_postgresql_does_it() {
    let mut oracle = Oracle::start().await;
    for (type_name, values) in JSON_CASES {
        for value in values.split('|') {
            oracle.compare(type_name, value).await;
        }
    }
    oracle.assert_agreement();
}

#[tokio::test]
async fn random_values_are_printed_as_postgresql_prints_them() {
    let (mut oracle, mut rng) = (Oracle::start().await, seeded_rng());
    let mut many =
        |make: fn(&mut fastrand::Rng) -> String| json!((0..3000).map(|_| make(&mut rng)).collect::<Vec<_>>());
    let lists = [
        ("real[]", many(|rng| format!("{:e}", f32::from_bits(rng.u32(..))))),
        ("real[]", many(|rng| format!("{}", rng.i64(..) >> rng.u32(25..45)))),
        ("double precision[]", many(|rng| format!("{:e}", f64::from_bits(rng.u64(..))))),
        ("double precision[]", many(|rng| format!("{}e{}", rng.i64(..) >> rng.u32(..63), rng.i32(-20..25)))),
        ("numeric(30,4)[]", many(|rng| format!("{}e{}", rng.i32(..) >> rng.u32(..31), rng.i32(-12..12)))),
        ("date[]", many(|rng| format!("{:04}-{}-{}", rng.u32(1..5_000_000), rng.u8(1..=12), rng.u8(1..=28)))),
        ("timestamptz(4)[]", many(random_timestamp)),
        ("interval[]", many(random_interval)),
    ];
    for (type_name, list) in lists {
        assert!(oracle.compare(type_name, &list.to_string()).await, "PostgreSQL refused a {type_name}");
    }
    oracle.assert_agreement();
}

#[tokio::test]
async fn every_built_in_type_can_be_an_attribute() {
    let sql = "SELECT format_type(oid, NULL) FROM pg_type
               WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype <> 'p' AND typname <> '_cstring'";
    let (_server, client) = connect().await;
    let names: Vec<String> = client.query(sql, &[]).await.unwrap().iter().map(|row| row.get(0)).collect();
    let refused: Vec<_> = names.iter().filter_map(|name| Attribute::new("a", name).err()).collect();
    assert!(names.len() > 100 && refused.is_empty(), "{refused:?}");
}

fn random_timestamp(rng: &mut fastrand::Rng) -> String {
    let date = format!("{:04}-{}-{}", rng.u32(1..4000), rng.u8(1..=12), rng.u8(1..=28));
    let time = format!("{}:{:02}:{:02}.{}", rng.u8(..24), rng.u8(..60), rng.u8(..60), rng.u32(..10_000_000));
    format!("{date} {time}{:+03}{}", rng.i8(-15..=15), if rng.bool() { " BC" } else { "" })
}

fn random_interval(rng: &mut fastrand::Rng) -> String {
    let units = ["years", "mons", "weeks", "days", "hours", "mins", "secs"];
    let parts = units.map(|unit| {
        // PostgreSQL 14 drops a fraction of a month where later versions round it, so years come in quarters.
        let number = f64::from(rng.i16(-999..999)) / if unit == "years" { 4.0 } else { 100.0 };
        if rng.bool() { format!("{number} {unit} ") } else { String::new() }
    });
    Some(parts.concat()).filter(|text| !text.is_empty()).unwrap_or("0".into())
}

struct Oracle {
    client: Client,
    _server: Postgres,
    differences: Vec<String>,
}

impl Oracle {
    async fn start() -> Self {
        let (_server, client) = connect().await;
        Self { client, _server, differences: Vec::new() }
    }

    /// Compares the fate of one JSON value in a column and in an attribute, and says whether PostgreSQL took it.
    async fn compare(&mut self, type_name: &str, value: &str) -> bool {
        let event_type = EventType::parse("T", &format!("v {type_name}"), &[]).unwrap();
        let ours = |data: &str| {
            let mut out = Vec::new();
            canonicalize(&event_type, 1, data.as_bytes(), &mut out).ok().map(|()| String::from_utf8(out).unwrap())
        };
        let data = format!("{{\"v\":{value}}}");
        let sql = format!("SELECT to_json(t)::text FROM json_to_record($1::text::json) AS t(v {type_name})");
        let theirs: Option<String> = self.client.query_one(&sql, &[&data]).await.ok().map(|row| row.get(0));
        for input in theirs.iter().chain([&data]) {
            let ours = ours(input);
            if ours != theirs {
                let pieces = |text: &Option<String>| {
                    text.as_deref().unwrap_or("refused").split(',').map(String::from).collect::<Vec<_>>()
                };
                let first = pieces(&ours).into_iter().zip(pieces(&theirs)).enumerate().find(|(_, (a, b))| a != b);
                let given = first.as_ref().and_then(|(place, _)| input.split(',').nth(*place));
                self.differences.push(format!("{type_name} {given:?}: ours and PostgreSQL's are {first:?}"));
            }
        }
        theirs.is_some()
    }

    fn assert_agreement(self) {
        assert!(self.differences.is_empty(), "{}", self.differences.join("\n"));
    }
}
