//! Covering and overlap, held to their definitions: both filters are evaluated on rows that fall into every stretch
//! between the constants used.

use fastrand::Rng;
use tidings_model::{
    EventType,
    filter::{BoundFilter, Filter, Row},
};

use super::{event, event_type, seeded_rng};

/// A type, constants for filters, and values of the type: each constant that is one, and one from each stretch around
/// them that has any.
type Domain = (&'static str, &'static str, &'static str);

const DOMAINS: [Domain; 11] = [
    ("int", "0|1|2|1.5|5|2147483647|3000000000|-2147483648", "-2147483648|-1|0|1|2|3|5|6|2147483647"),
    ("smallint", "-40000|-32768|0.5|0.7|32766", "-32768|0|1|32766|32767"),
    ("numeric", "0|0.0|1|1.5|'-Infinity'|'Infinity'|'NaN'", r#""-Infinity"|-1|0|0.5|1|1.2|1.5|2|"Infinity"|"NaN""#),
    (
        "float8",
        "0|'-0'|1|1.0000000000000002|'-Infinity'|'Infinity'|'NaN'",
        r#""-Infinity"|-1|-0|0.5|1|1.0000000000000002|2|"Infinity"|"NaN""#,
    ),
    ("real", "1|1.00000001::float8|1.00000002::float8|2", r#"0|1|1.5|2|3|"NaN""#),
    ("text", "''|'a'|'a\u{1}'|'b'", r#"""|"A"|"a"|"a\u0001"|"ab"|"b"|"c""#),
    ("boolean", "true|false", "true|false"),
    (
        "date",
        "'2020-01-01'|'2020-01-02'|TIMESTAMP '2020-01-02 12:00'|'2020-01-05'|'infinity'",
        r#""-infinity"|"2020-01-01"|"2020-01-02"|"2020-01-03"|"2020-01-05"|"2021-01-01"|"infinity""#,
    ),
    (
        "timestamp",
        "DATE '2020-01-01'|'2020-01-01 00:00:00.000001'|'-infinity'",
        r#""-infinity"|"2019-01-01T00:00:00"|"2020-01-01T00:00:00"|"2020-01-01T00:00:00.000001"|"infinity""#,
    ),
    ("time", "'00:00'|'12:00'|'24:00'", r#""00:00:00"|"01:00:00"|"12:00:00"|"13:00:00"|"24:00:00""#),
    (
        "uuid",
        "'00000000-0000-0000-0000-000000000000'|'ffffffff-ffff-ffff-ffff-ffffffffffff'",
        r#""00000000-0000-0000-0000-000000000000"|"80000000-0000-0000-0000-000000000000"|"ffffffff-ffff-ffff-ffff-ffffffffffff""#,
    ),
];

const OPERATORS: [&str; 6] = ["=", "<>", "<", "<=", ">", ">="];

/// What a filter does with a row, in the order that covering must keep.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Verdict {
    Rejected,
    Failed,
    Selected,
}

/// Two attributes, `a` and `b`, and every row that their values and NULL make.
struct World {
    domains: [Domain; 2],
    event_type: EventType,
    rows: Vec<String>,
}

impl World {
    fn new(a: Domain, b: Domain) -> Self {
        let values = |domain: Domain| domain.2.split('|').chain(["null"]);
        let rows = values(a).flat_map(|a| values(b).map(move |b| format!(r#"{{"a":{a},"b":{b}}}"#))).collect();
        Self { domains: [a, b], event_type: event_type(&format!("a {}, b {}", a.0, b.0)), rows }
    }

    fn comparison(&self, rng: &mut Rng) -> String {
        let side = rng.usize(..2);
        let constants: Vec<_> = self.domains[side].1.split('|').collect();
        let (name, constant) = (["a", "b"][side], *rng.choice(&constants).unwrap());
        let (operator, other) = (rng.choice(OPERATORS).unwrap(), rng.choice(&constants).unwrap());
        match rng.u8(..12) {
            0 => format!("{name} IS NULL"),
            1 => format!("{name} BETWEEN {constant} AND {other}"),
            2 => format!("{name} NOT IN ({constant}, {other})"),
            3 => format!("{constant} {operator} {name}"),
            _ => format!("{name} {operator} {constant}"),
        }
    }

    /// Checks each pair of `filters`. Answers are never too bold, and if `exact` never too careful either.
    fn check(&self, filters: &[String], exact: bool) -> [usize; 2] {
        let judged: Vec<_> = filters.iter().map(|text| (text, self.judge(text))).collect();
        let (mut covering, mut disjoint) = (0, 0);
        for (wide, (wide_filter, wide_verdicts)) in &judged {
            for (narrow, (narrow_filter, narrow_verdicts)) in &judged {
                let pairs = || wide_verdicts.iter().zip(narrow_verdicts);
                let covers = pairs().all(|(wide, narrow)| wide >= narrow);
                let overlaps = pairs().any(|pair| pair == (&Verdict::Selected, &Verdict::Selected));
                let said = (wide_filter.covers(narrow_filter), wide_filter.overlaps(narrow_filter));
                let right = if exact { said == (covers, overlaps) } else { said.0 <= covers && said.1 >= overlaps };
                assert!(right, "{:?}\n{wide}\n{narrow}\ncovers and overlaps: said {said:?}", self.event_type);
                covering += usize::from(said.0 && wide != narrow);
                disjoint += usize::from(!said.1);
            }
        }
        [covering, disjoint]
    }

    fn judge(&self, text: &str) -> (BoundFilter, Vec<Verdict>) {
        let filter = bound(&self.event_type, text);
        let verdict = |data: &String| match filter.matches(&Row::new(event(&self.event_type, data))) {
            Ok(true) => Verdict::Selected,
            Ok(false) => Verdict::Rejected,
            Err(_) => Verdict::Failed,
        };
        let verdicts = self.rows.iter().map(verdict).collect();
        (filter, verdicts)
    }
}

fn bound(event_type: &EventType, text: &str) -> BoundFilter {
    Filter::parse(text).and_then(|filter| filter.bind(event_type)).unwrap_or_else(|error| panic!("{error}"))
}

fn nested(rng: &mut Rng, depth: u8, atom: &impl Fn(&mut Rng) -> String) -> String {
    match rng.u8(..if depth == 0 { 1 } else { 6 }) {
        0 | 1 => atom(rng),
        2 => format!("NOT ({})", nested(rng, depth - 1, atom)),
        kind => {
            let terms: Vec<_> = (0..rng.u8(2..4)).map(|_| format!("({})", nested(rng, depth - 1, atom))).collect();
            terms.join(if kind == 3 { " OR " } else { " AND " })
        }
    }
}

#[test]
fn answers_are_exact_for_comparisons_with_constants() {
    let mut rng = seeded_rng();
    for domain in DOMAINS {
        let world = World::new(domain, rng.choice(DOMAINS).unwrap());
        let conjunction = |rng: &mut Rng| (0..rng.u8(1..4)).map(|_| world.comparison(rng)).collect::<Vec<_>>();
        let mut filters: Vec<_> = (0..40).map(|_| conjunction(&mut rng).join(" AND ")).collect();
        filters.extend((0..15).map(|_| nested(&mut rng, 3, &|rng| world.comparison(rng))));
        let [covering, disjoint] = world.check(&filters, true);
        assert!(covering > 20 && disjoint > 20, "{covering} pairs cover and {disjoint} are disjoint");
    }
}

#[test]
fn open_and_closed_bounds_meet_as_they_should() {
    let world = World::new(("numeric", "", "0|1|1.5|2|2.5|3|3.5|4|5"), ("boolean", "", "true"));
    let bounds = |operators: [&'static str; 2]| {
        let some = (1..=4).flat_map(move |end| operators.map(|operator| format!("a {operator} {end}")));
        some.chain(["a IS NOT NULL".to_owned()])
    };
    let intervals: Vec<_> =
        bounds([">", ">="]).flat_map(|low| bounds(["<", "<="]).map(move |high| format!("{low} AND {high}"))).collect();
    world.check(&intervals, true);
}

#[test]
fn answers_are_sound_for_any_filter_and_count_its_failures() {
    const ATOMS: &str = "10 / a > 1|10 / a <= 1|10 / a IS NULL|10 / a IN (2, 5, NULL)|10 / a = NULL|a + b > 2|a + b < 7|\
        a < b|b > a|a >= b|a <> b|a = 10 / b|a::text LIKE '1%'|a::text LIKE '2_%7'|a::text LIKE '2'|\
        a::text LIKE '%'|(10 / a)::text LIKE '1%'|a::text = '1'|a::float8 > 1.5|a = NULL|(a > 1) IS TRUE|\
        (10 / b > 1) IS NOT FALSE|(a > 1 AND 10 / b > 1) IS NULL|(a > 1) = (b > 1)|a IS DISTINCT FROM 1|true|NULL|\
        coalesce(a, b) > 1|CASE WHEN a = 0 THEN false ELSE 10 / a > 1 END|a = ANY(ARRAY[b, 1])|_source = 'shop'|\
        (a > 1 OR 10 / b > 1)|(a > 1 OR 10 / b > 1) = true|ARRAY[a] = '{1}'|ARRAY[a] <> '{2}'";
    let (mut rng, world) = (seeded_rng(), World::new(DOMAINS[0], DOMAINS[0]));
    let atom = |rng: &mut Rng| match rng.u8(..4) {
        0 => world.comparison(rng),
        _ => rng.choice(ATOMS.split('|').collect::<Vec<_>>()).unwrap().to_owned(),
    };
    let mut filters: Vec<_> = ATOMS.split('|').flat_map(|atom| [atom.to_owned(), format!("NOT ({atom})")]).collect();
    filters.extend((0..90).map(|_| nested(&mut rng, 2, &atom)));
    let [covering, disjoint] = world.check(&filters, false);
    assert!(covering > 100 && disjoint > 100, "{covering} pairs cover and {disjoint} are disjoint");
}

#[test]
fn what_is_not_a_plain_comparison_is_still_recognised() {
    let event_type = event_type("a int, b int, name text, data jsonb");
    let filter = |text| bound(&event_type, text);
    for (wide, narrow) in [
        ("a <= b", "b > a"),
        ("name ~ 'x+'", "a = 1 AND name ~ 'x+'"),
        ("data->>'k' IN ('x', 'y')", "data->>'k' = 'x'"),
        ("10 / a > 1", "10 / a > 2"),
        ("name LIKE 'eu-%'", "name = 'eu-west'"),
        ("name LIKE 'eu%'", "name LIKE 'eu-%1'"),
    ] {
        assert!(filter(wide).covers(&filter(narrow)) && !filter(narrow).covers(&filter(wide)), "{wide}");
    }
    for (first, second) in [
        ("a < b", "a = b"),
        ("lower(name) = 'a'", "lower(name) = 'b'"),
        ("_source = 'a'", "_source > 'b'"),
        ("name LIKE 'eu-%'", "name = 'us-east'"),
    ] {
        assert!(!filter(first).overlaps(&filter(second)), "{first}");
    }
}

#[test]
fn long_filters_are_compared_and_hard_ones_get_the_careful_answer() {
    let names: Vec<_> = (0..110).map(|n| format!("c{n} int")).collect();
    let event_type = event_type(&names.join(", "));
    let filter = |text: String| bound(&event_type, &text);
    let joined = |terms: &mut dyn Iterator<Item = String>, with| terms.collect::<Vec<_>>().join(with);

    let list = filter(format!("c0 IN ({})", joined(&mut (0..10_000).map(|n| (2 * n).to_string()), ",")));
    let chain = filter(joined(&mut (0..1000).map(|n| format!("(c0 = {} AND c1 > {n})", 4 * n)), " OR "));
    assert!(list.covers(&chain) && !chain.covers(&list) && chain.covers(&chain));
    assert!(!list.overlaps(&filter("c0 = 3".into())));

    // Eleven pigeons do not fit into ten holes, but a search takes millions of steps to find that out.
    let housed = |pigeons: usize, holes: usize| {
        let hole = |pigeon| joined(&mut (0..holes).map(|hole| format!("c{} = 1", 10 * pigeon + hole)), " OR ");
        let pairs = (0..pigeons).flat_map(|first| (0..first).map(move |second| (10 * first, 10 * second)));
        let mut apart =
            pairs.flat_map(|(a, b)| (0..holes).map(move |at| format!("(c{} = 0 OR c{} = 0)", a + at, b + at)));
        let everyone = joined(&mut (0..pigeons).map(|pigeon| format!("({})", hole(pigeon))), " AND ");
        filter(everyone).overlaps(&filter(joined(&mut apart, " AND ")))
    };
    assert!(housed(3, 3) && !housed(4, 3));
    assert!(housed(11, 10));
}
