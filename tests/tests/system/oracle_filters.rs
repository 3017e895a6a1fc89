//! Generated filters select the same rows in Tidings as in PostgreSQL, and what PostgreSQL refuses is refused.

use fastrand::Rng;
use serde_json::json;
use tidings_model::{
    EventId, EventRef, EventType, Incarnation, Position, Timestamp,
    filter::{Filter, Row},
};
use tidings_tests::{Database, rows, seeded_rng};

const ROWS: usize = 120;
const FILTERS: usize = 3000;

/// Columns whose types can meet in a comparison, with values for each, and constants to compare them with.
struct Family {
    columns: &'static [(&'static str, &'static str, &'static str)],
    constants: &'static str,
}

const FAMILIES: [Family; 9] = [
    Family {
        columns: &[
            ("s", "smallint", "0|1|-1|32767"),
            ("i", "int", "0|1|-1|2|16777217|2147483647"),
            ("big", "bigint", "0|1|9007199254740992|9007199254740993|-9223372036854775808"),
            (
                "n",
                "numeric",
                "0|0.00|0.1|1.0|-1.5|10|9007199254740993|NaN|Infinity|-Infinity|123456789012345678901234567890.5",
            ),
            ("r", "real", "0|-0|0.1|1|16777216|NaN|Infinity|-Infinity"),
            ("f", "double precision", "0|0.1|-1.5|9007199254740992|1e300|NaN|Infinity"),
        ],
        constants: "0|1|-1|+2|0.1|0.10|1.0|-1.5|1e1|.1|16777217|9007199254740992|9007199254740993|-9223372036854775808|\
                    123456789012345678901234567890.5|'1'|'0.1'|'NaN'|'Infinity'|'-Infinity'|'70000'|0.1::real|'0.1'::float8|\
                    CAST('1' AS bigint)|'0.14'::numeric(3,1)|numeric 'NaN'|NULL::int",
    },
    Family {
        columns: &[
            ("t", "text", "|a|a |A|ab|abab|a%b|a_b|a\\b|é|z|😀|it's|a\nb"),
            ("v", "varchar(5)", "|a|a |ab|b|é"),
            ("c", "char(3)", "|a|ab|abc|é"),
        ],
        constants: "''|'a'|'a '|'A'|'ab'|'é'|'😀'|'it''s'|'a\\b'|E'a\\nb'|$$ab$$|'a '::text|'a '::varchar|'a'::char(2)",
    },
    Family {
        columns: &[
            ("d", "date", "2005-01-14|2005-01-15|0044-03-15 BC|12000-01-01|5874897-12-31|infinity|-infinity"),
            ("ts", "timestamp", "2005-01-14|2005-01-14 11:48:23.12|0044-03-15 BC|12000-01-01|infinity|-infinity"),
            ("tz", "timestamptz", "2005-01-14|2005-01-14 11:48:23.12+01|0044-03-15 12:00 BC|infinity"),
        ],
        constants: "'2005-01-14'|'2005-01-14 11:48:23.12'|'2005-01-14T11:48:23.12+01:00'|'infinity'|'-infinity'|\
                    '0044-03-15 BC'|'12000-01-01'|DATE '2005-01-15'|TIMESTAMP '2005-01-14 11:48:23.12'|\
                    TIMESTAMP WITH TIME ZONE '2005-01-14 01:00+01'|'2005-01-14 00:00:00.4'::timestamptz(0)",
    },
    Family {
        columns: &[("b", "boolean", "t|f"), ("value", "boolean", "t|f")],
        constants: "true|FALSE|'t'|'no'|(i > 0)",
    },
    Family { columns: &[("time", "time", "00:00|11:48:23.5|24:00")], constants: "'11:48:23.5'|'00:00'|TIME '24:00'" },
    Family {
        columns: &[("span", "interval", "1 mon|30 days|24:00|1 day|-1 day +02:00|1 year")],
        constants: "'1 day'|'720 hours'|'360 days'|INTERVAL '-22 hours'|'P1M'::interval",
    },
    Family {
        columns: &[("u", "uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|00000000-0000-0000-0000-000000000001")],
        constants: "'A0EEBC999C0B4EF8BB6D6BB9BD380A11'|'00000000-0000-0000-0000-000000000002'::uuid",
    },
    Family { columns: &[("bytes", "bytea", "|\\x00|\\x61|\\xff00")], constants: "''|'a'|'\\xFF'|'\\x00'::bytea" },
    Family { columns: &[("qty", "quantity", "1|2|10")], constants: "1|2.0|'10'" },
];

const PATTERNS: &str = "'%'|''|'a'|'a%'|'%b'|'a_'|'_'|'a__'|'%a%b%'|'%a_a%'|'%_b%_'|'ab%ab'|'a%%b'|'a\\%b'|'a\\_b'|'a\\\\b'|\
                        'a\\b' ESCAPE ''|'a#%%' ESCAPE '#'|'%é%'|NULL";
const OPERATORS: [&str; 7] = ["=", "<>", "!=", "<", "<=", ">", ">="];

#[tokio::test]
async fn generated_filters_select_what_postgresql_selects() {
    let (database, mut rng) = (Database::new().await, seeded_rng());
    let client = database.connect().await;
    client.batch_execute(&table(&mut rng)).await.unwrap();
    let data = rows(&client, "SELECT to_json(t.*) FROM sample t ORDER BY id").await;
    let event_type = event_type();

    let (mut differences, mut telling) = (Vec::new(), 0);
    for _ in 0..FILTERS {
        let text = condition(&mut rng, 3);
        let query = format!("SELECT coalesce(array_agg(id ORDER BY id), '{{}}') FROM sample WHERE {text}");
        let theirs = client.query_one(&query, &[]).await.map(|row| row.get::<_, Vec<i32>>(0));
        let ours =
            Filter::parse(&text).and_then(|filter| filter.check(&event_type).and_then(|()| filter.bind(&event_type)));
        let ours = ours.map(|filter| {
            let matches = |data: &String| filter.matches(&Row::new(event(&event_type, data))).unwrap();
            (0..).zip(&data).filter(|(_, data)| matches(data)).map(|(id, _)| id).collect::<Vec<i32>>()
        });
        telling += usize::from(theirs.as_ref().is_ok_and(|ids| (1..ROWS).contains(&ids.len())));
        if ours.as_ref().ok() != theirs.as_ref().ok() {
            let theirs = theirs
                .map(|ids| ids.len())
                .map_err(|error| error.as_db_error().map(|error| error.message().to_owned()));
            differences.push(format!("{text}\n  ours: {:?}\n  PostgreSQL's: {theirs:?}", ours.map(|ids| ids.len())));
        }
    }
    differences.sort_by_key(String::len);
    assert!(
        differences.is_empty(),
        "{} differ:\n{}",
        differences.len(),
        differences[..differences.len().min(20)].join("\n")
    );
    assert!(telling > FILTERS / 2, "only {telling} filters selected some rows and not others");
}

fn columns() -> impl Iterator<Item = &'static (&'static str, &'static str, &'static str)> {
    FAMILIES.iter().flat_map(|family| family.columns)
}

fn table(rng: &mut Rng) -> String {
    let definitions = columns().map(|(name, type_name, _)| {
        format!("{name} {type_name}{}", if ["t", "v", "c"].contains(name) { " COLLATE \"C\"" } else { "" })
    });
    let mut row = |id| {
        let mut value = |values| if rng.u8(..5) == 0 { "NULL".into() } else { format!("$v${}$v$", pick(rng, values)) };
        format!("({id}, {})", columns().map(|(_, _, values)| value(values)).collect::<Vec<_>>().join(", "))
    };
    format!(
        "SET TimeZone = 'UTC'; CREATE DOMAIN quantity AS int; CREATE TABLE sample (id int, {}); INSERT INTO sample VALUES {}",
        definitions.collect::<Vec<_>>().join(", "),
        (0..ROWS).map(&mut row).collect::<Vec<_>>().join(", ")
    )
}

fn event_type() -> EventType {
    let attribute =
        |name, type_name| json!({"name": name, "type": type_name, "base": (type_name == "quantity").then_some("int")});
    let attributes =
        [attribute("id", "int")].into_iter().chain(columns().map(|(name, type_name, _)| attribute(name, type_name)));
    serde_json::from_value(json!({"name": "Sample", "attributes": attributes.collect::<Vec<_>>()})).unwrap()
}

fn event<'a>(event_type: &'a EventType, data: &'a str) -> EventRef<'a> {
    let position = Position { incarnation: Incarnation(1), sequence: 1 };
    EventRef {
        id: EventId(1),
        source: "s",
        position,
        time: Timestamp::EPOCH,
        txid: None,
        event_type,
        data: data.as_bytes(),
    }
}

fn condition(rng: &mut Rng, depth: u32) -> String {
    if depth == 0 || rng.u8(..5) < 3 {
        return predicate(rng);
    }
    let (first, second) = (condition(rng, depth - 1), condition(rng, depth - 1));
    match rng.u8(..7) {
        0 => format!("{first} AND {second}"),
        1 => format!("{first} OR {second}"),
        2 => format!("({first}) and ({second})"),
        3 => format!("NOT {first}"),
        4 => format!("NOT ({first} OR {second})"),
        5 => format!("({first}) IS NULL"),
        _ => format!("({first}) = ({second})"),
    }
}

fn predicate(rng: &mut Rng) -> String {
    // The first three families have the most rules.
    let family = &FAMILIES[if rng.bool() { rng.usize(..3) } else { rng.usize(..FAMILIES.len()) }];
    let column = |rng: &mut Rng, family: &Family| rng.choice(family.columns).unwrap().0;
    let operand = |rng: &mut Rng| match rng.u8(..12) {
        0 => "NULL",
        1..4 => column(rng, family),
        _ => pick(rng, family.constants),
    };
    let (left, operator) = (column(rng, family), rng.choice(OPERATORS).unwrap());
    let not = if rng.bool() { "NOT " } else { "" };
    match rng.u8(..16) {
        0..4 => format!("{left} {operator} {}", operand(rng)),
        4..6 => format!("{} {operator} {left}", operand(rng)),
        6..9 => format!("{left} {not}IN ({})", (0..rng.u8(1..5)).map(|_| operand(rng)).collect::<Vec<_>>().join(", ")),
        9..11 => format!("{left} {not}BETWEEN {} AND {}", operand(rng), operand(rng)),
        11 => format!("{left} IS {not}NULL"),
        12 => format!("{} {not}LIKE {}", column(rng, &FAMILIES[1]), pick(rng, PATTERNS)),
        13 => format!("{left} {operator} {} IS {not}NULL", operand(rng)),
        14 => pick(
            rng,
            "b|NOT b|VALUE|true|NULL|i|i=-1|i<-1|i>=-1|i<>-1|i<=-1|i>-1|i>+1|i = t|t = 1|d > 5|b = 1|i LIKE '1'|u = t|i < s < big",
        )
        .into(),
        _ => format!("{} {operator} {}", left.to_uppercase(), operand(rng)),
    }
}

fn pick(rng: &mut Rng, list: &'static str) -> &'static str {
    rng.choice(list.split('|').collect::<Vec<_>>()).unwrap()
}
