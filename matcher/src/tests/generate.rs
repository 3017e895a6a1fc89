//! Random filters and events over few enough values that they often meet, among them those at which keys change form.

use fastrand::Rng;

pub(crate) struct Column {
    name: &'static str,
    sql_type: &'static str,
    /// What filters compare, besides the column itself.
    subjects: &'static [&'static str],
    /// Separated by commas. A `#` stands for a random digit.
    values: &'static str,
}

const fn column(name: &'static str, sql_type: &'static str, values: &'static str) -> Column {
    Column { name, sql_type, subjects: &[], values }
}

pub(crate) const COLUMNS: [Column; 11] = [
    Column { subjects: &["10 / i", "abs(i)"], ..column("i", "int", "0,#,#,-#,##,##") },
    column("tags", "text[]", "#,#,abcdefgh#"),
    column("big", "bigint", "#,##,46116860184273#,-46116860184273#,9223372036854775807,-9223372036854775808"),
    column("n", "numeric", "#,#.#,-0.0000#,1.0000#,1.000#0,1e3#,NaN,Infinity,-Infinity"),
    column("f", "double precision", "#,-#.#,-0,NaN,Infinity,-Infinity"),
    Column { subjects: &["_source", "upper(t)"], ..column("t", "text", ",a,ab,ab#,abcdef#,abcdefg#,abcdefgh##,é#") },
    column("c", "char(4)", "a#  ,ab# ,    "),
    column("yes", "boolean", "true,false"),
    column("u", "uuid", "0000000#-0000-0000-0000-00000000000#,ffffffff-ffff-ffff-ffff-00000000000#"),
    column("d", "date", "2005-01-1#,infinity,-infinity,30000#-01-01"),
    Column { subjects: &["_time"], ..column("at", "timestamptz", "2005-01-1#T11:48:23Z,infinity,-infinity") },
];

pub(crate) fn attributes() -> String {
    COLUMNS.map(|column| format!("{} {}", column.name, column.sql_type)).join(", ")
}

/// Some values are NULL, and some cannot be read.
pub(crate) fn event(rng: &mut Rng) -> String {
    let members = COLUMNS.map(|column| match rng.u8(..12) {
        0 => format!(r#""{}":null"#, column.name),
        1 => format!(r#""{}":"\ud800""#, column.name),
        2.. if column.name == "tags" => {
            let elements: Vec<_> = (0..rng.u8(..5)).map(|_| column.value(rng)).collect();
            format!(r#""tags":{elements:?}"#)
        }
        _ => format!(r#""{}":"{}""#, column.name, column.value(rng)),
    });
    format!("{{{}}}", members.join(","))
}

pub(crate) fn filter(rng: &mut Rng, columns: &[&Column], depth: u8) -> String {
    let glue = match rng.u8(..if depth == 3 { 7 } else { 20 }) {
        0..4 if depth > 0 => " AND ",
        4 if depth > 0 => " OR ",
        5 if depth > 0 => return format!("NOT ({})", filter(rng, columns, depth - 1)),
        _ => return columns[rng.usize(..columns.len())].condition(rng),
    };
    let terms: Vec<_> = (0..rng.u8(2..5)).map(|_| format!("({})", filter(rng, columns, depth - 1))).collect();
    terms.join(glue)
}

impl Column {
    fn value(&self, rng: &mut Rng) -> String {
        let template = rng.choice(self.values.split(',').collect::<Vec<_>>()).unwrap();
        template.chars().map(|c| if c == '#' { rng.digit(10) } else { c }).collect()
    }

    fn constant(&self, rng: &mut Rng) -> String {
        match (rng.u8(..40), self.name) {
            (0, _) => "NULL".into(),
            (1..6, "i" | "big" | "n" | "f") => format!("{}{}", rng.i8(-9..9), ["", ".5", ".00001"][rng.usize(..3)]),
            (1..6, "d" | "at") => format!("TIMESTAMP '2005-01-1{} 0{}:00'", rng.u8(..9), rng.u8(..2)),
            _ => format!("'{}'", self.value(rng)),
        }
    }

    fn condition(&self, rng: &mut Rng) -> String {
        let subject = self.subjects.get(rng.usize(..3 * self.subjects.len() + 1)).unwrap_or(&self.name);
        let not = if rng.u8(..4) == 0 { "NOT " } else { "" };
        let operator = ["=", "=", "=", "<>", "<", "<=", ">", ">="][rng.usize(..8)];
        match (rng.u8(..16), self.name) {
            (0, _) => format!("{subject} IS {not}NULL"),
            (1..6, "tags") => format!("{} {operator} ANY(tags)", self.constant(rng)),
            (_, "tags") => {
                let (first, second) = (self.value(rng), self.constant(rng));
                format!("tags {} ARRAY['{first}', {second}]", ["@>", "&&", "<@"][rng.usize(..3)])
            }
            (11, _) => format!("{subject} IS {not}DISTINCT FROM {}", self.constant(rng)),
            (1..3, _) => {
                // A date that no timestamp can hold may not share a list with one.
                let item = |rng: &mut Rng| {
                    if self.name == "d" { format!("'{}'", self.value(rng)) } else { self.constant(rng) }
                };
                let items: Vec<_> = (0..rng.u8(1..12)).map(|_| item(rng)).collect();
                format!("{subject} {not}IN ({})", items.join(", "))
            }
            (3..6, _) => format!("{subject} {not}BETWEEN {} AND {}", self.constant(rng), self.constant(rng)),
            (6..9, "t" | "c") => {
                let prefix: String = self.value(rng).chars().take(rng.usize(..12)).collect();
                format!("{subject} {not}LIKE '{prefix}{}'", ["", "%", "%", "_", "%1", "_%"][rng.usize(..6)])
            }
            (6..9, "yes") => format!("{not}{subject}"),
            (9, _) => format!("{subject} {operator} {}", self.name),
            (10, _) => format!("{} {operator} {subject}", self.constant(rng)),
            _ => format!("{subject} {operator} {}", self.constant(rng)),
        }
    }
}
