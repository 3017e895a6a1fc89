//! Reads a query's clauses. Expressions are read by the parser of filters.

use std::ops::Range;

use tidings_model::{
    Span, Timestamp,
    filter::{
        FilterError,
        query::{Name, Parsed, Reader, refusal},
    },
};

use super::{Clauses, Extent, From, Item, Join, MAX_COLUMNS, Operator, Sliding, Sources};

const MAX_WINDOW_DAYS: u64 = 36_500;

/// Words that end a column or an input, and so are no alias unless `AS` comes first.
const KEYWORDS: [&str; 24] = [
    "cross",
    "except",
    "fetch",
    "for",
    "from",
    "full",
    "group",
    "having",
    "inner",
    "intersect",
    "into",
    "join",
    "left",
    "limit",
    "metadata",
    "natural",
    "offset",
    "on",
    "order",
    "right",
    "select",
    "union",
    "using",
    "where",
];

/// What SQL has and a query lacks: the word that shows it, its name, and the reason or the way around it.
const UNSUPPORTED: [(&str, &str, &str); 16] = [
    ("order", "ORDER BY", "an answer that keeps changing has no order; sort it where it is read"),
    ("limit", "LIMIT", "for the newest events, use a window like [ROWS 10]"),
    ("offset", "OFFSET", "an answer has no order"),
    ("fetch", "FETCH", "for the newest events, use a window like [ROWS 10]"),
    ("union", "UNION", "give the types a common supertype, and query that"),
    ("intersect", "INTERSECT", "use a join"),
    ("except", "EXCEPT", "use LEFT JOIN with IS NULL"),
    ("with", "WITH", "make a view of the inner query, and query that"),
    ("right", "RIGHT JOIN", "swap the inputs, and use LEFT JOIN"),
    ("full", "FULL JOIN", "use LEFT JOIN"),
    ("cross", "CROSS JOIN", "write JOIN … ON true"),
    ("natural", "NATURAL JOIN", "write JOIN … ON"),
    ("using", "USING", "write ON"),
    ("distinct", "SELECT DISTINCT", "use GROUP BY"),
    ("into", "INTO", "make it a view"),
    (",", "a list of inputs", "write JOIN … ON"),
];

pub(super) struct Parser<'a> {
    pub text: &'a str,
    pub reader: Reader<'a>,
}

type Parse<T> = Result<T, FilterError>;

impl Parser<'_> {
    pub(crate) fn query(mut self) -> Parse<Clauses> {
        self.expect("select")?;
        let operators = [("istream", Operator::Inserted), ("dstream", Operator::Deleted), ("rstream", Operator::Whole)];
        let operator = operators.into_iter().find(|(word, _)| self.reader.take(word)).map(|(_, operator)| operator);
        self.reader.take("all");
        if self.reader.is("distinct") {
            return Err(self.unexpected("a column"));
        }
        let wrapped = operator.is_some() && self.is_at_wrapped_columns() && self.reader.take("(");
        let select = self.list(Self::item)?;
        if wrapped {
            self.expect(")")?;
        }
        self.expect("from")?;
        let mut from = vec![self.input()?];
        let join = self.join(&mut from)?;
        let (where_word, filter) = self.condition("where")?;
        let group_by = self.terms("group")?;
        let (having_word, having) = self.condition("having")?;
        self.reader.take(";");
        if !self.reader.is("") {
            return Err(self.unexpected("the end of the query"));
        }
        let (text, metadata) = (self.text.into(), None);
        Ok(Clauses { text, operator, select, from, join, filter, group_by, having, metadata, where_word, having_word })
    }

    /// CQL writes `ISTREAM(a, b) FROM`.
    fn is_at_wrapped_columns(&self) -> bool {
        let mut depth = 0;
        let close = (0..).find(|&count| {
            let word = self.reader.ahead(count);
            depth += i32::from(word == "(") - i32::from(word == ")");
            depth <= 0 || word.is_empty()
        });
        close.is_some_and(|close| close > 0 && self.reader.ahead(close + 1).eq_ignore_ascii_case("from"))
    }

    fn item(&mut self) -> Parse<Item> {
        let place = self.reader.place();
        if self.reader.take("*") {
            return Ok(Item::All(None, place));
        }
        if self.reader.ahead(1) == "." && self.reader.ahead(2) == "*" {
            let input = self.reader.name("an input")?;
            self.expect(".")?;
            self.expect("*")?;
            return Ok(Item::All(Some(input), place));
        }
        if self.reader.is("from") {
            return Err(self.reader.expected("a column"));
        }
        Ok(Item::One(self.reader.expression()?, self.alias()?))
    }

    fn alias(&mut self) -> Parse<Option<Name>> {
        let is_bare = self.reader.is_at_name() && !KEYWORDS.iter().any(|word| self.reader.is(word));
        (self.reader.take("as") || is_bare).then(|| self.reader.name("a name")).transpose()
    }

    fn input(&mut self) -> Parse<From> {
        let place = self.reader.place();
        if self.reader.is("(") {
            return Err(self.refuse("a subquery is not supported in a query", "make a view of it, and query that"));
        }
        let (type_name, sources) = match self.variable()? {
            Some(variable) => (variable.clone(), Sources::ChosenWhole(variable)),
            None => (self.type_name()?, self.sources()?),
        };
        let (named, alias, window) = (place.start..self.reader.end(), self.alias()?, 0..0);
        let mut from =
            From { type_name, sources, alias, extent: Extent::Stream, partition: Vec::new(), place, named, window };
        let bracket = self.reader.place().start;
        if self.reader.take("[") {
            from.partition = self.terms("partition")?;
            from.extent = if from.partition.is_empty() { self.extent()? } else { self.rows()? };
            self.reader.expect("]")?;
            from.window = bracket..self.reader.end();
        }
        if from.alias.is_none() {
            from.alias = self.alias()?;
        }
        Ok(from)
    }

    fn type_name(&mut self) -> Parse<String> {
        let mut name = self.reader.name("a type")?.text;
        while self.reader.take(".") {
            name.push('.');
            name.push_str(&self.reader.name("the rest of the type's name")?.text);
        }
        Ok(name)
    }

    fn sources(&mut self) -> Parse<Sources> {
        if !self.reader.ahead(1).starts_with(['?', '\'']) || !self.reader.take("of") {
            return Ok(Sources::All);
        }
        match self.variable()? {
            Some(variable) => Ok(Sources::Chosen(variable)),
            None => self.reader.constant("a source's name").map(Sources::Named),
        }
    }

    fn variable(&mut self) -> Parse<Option<String>> {
        if self.reader.is("?") {
            return Err(self.refuse("a variable needs a METADATA clause that selects it", ""));
        }
        self.reader.ahead(0).starts_with('?').then(|| Ok(self.reader.name("a variable")?.text)).transpose()
    }

    fn extent(&mut self) -> Parse<Extent> {
        if self.reader.take("latest") {
            Ok(Extent::Latest)
        } else if self.reader.is("rows") {
            self.rows()
        } else if self.reader.take("between") {
            let first = self.time()?;
            self.reader.expect("and")?;
            let (place, last) = (self.reader.place(), self.time()?);
            if last < first {
                return Err(refusal(self.text, place, "the window ends before it starts", ""));
            }
            Ok(Extent::Between(first, last))
        } else if self.reader.take("range") || !self.reader.is_at_name() {
            let length = self.length()?;
            let slide = self.reader.take("slide").then(|| self.length()).transpose()?;
            Ok(Extent::Range(Sliding { length, slide }))
        } else {
            Err(self.reader.expected("LATEST, RANGE, ROWS, PARTITION BY or BETWEEN"))
        }
    }

    fn rows(&mut self) -> Parse<Extent> {
        self.reader.expect("rows")?;
        let (place, count) = (self.reader.place(), self.reader.constant("a number of rows")?);
        match count.parse::<u32>() {
            Ok(count @ 1..) => Ok(Extent::Rows(count as usize)),
            _ => Err(refusal(self.text, place, &format!("a window has from 1 to {} rows", u32::MAX), "")),
        }
    }

    /// `'1m'`, `'10 seconds'` or `1 sec`.
    fn length(&mut self) -> Parse<i64> {
        self.reader.take("interval");
        let (place, mut text) = (self.reader.place(), self.reader.constant("a length of time, like '10s'")?);
        if self.reader.is_at_name() && !self.reader.is("slide") {
            text.push_str(&self.reader.name("a unit")?.text.to_lowercase());
        }
        // `Span` has only short names for the small units.
        for (long, short) in [("millisecond", "ms"), ("microsecond", "us")] {
            text = text.replace(&format!("{long}s"), short).replace(long, short);
        }
        let Span(length) =
            text.parse::<Span>().map_err(|error| refusal(self.text, place.clone(), &error.to_string(), ""))?;
        if length.as_micros() == 0 || length.as_secs() > MAX_WINDOW_DAYS * 86_400 {
            let message = format!("a window's length and slide are from 1 microsecond to {MAX_WINDOW_DAYS} days");
            return Err(refusal(self.text, place, &message, ""));
        }
        Ok(length.as_micros() as i64)
    }

    fn time(&mut self) -> Parse<Timestamp> {
        let _ = self.reader.take("timestamptz") || self.reader.take("timestamp") || self.reader.take("date");
        let (place, text) = (self.reader.place(), self.reader.constant("a time, like '2005-01-14T11:48:23Z'")?);
        text.parse::<Timestamp>().map_err(|error| refusal(self.text, place, &error.to_string(), ""))
    }

    fn join(&mut self, from: &mut Vec<From>) -> Parse<Option<Join>> {
        if !self.is_at_join() {
            return Ok(None);
        }
        let left = self.reader.take("left");
        self.reader.take(if left { "outer" } else { "inner" });
        self.expect("join")?;
        from.push(self.input()?);
        self.expect("on")?;
        let on = self.reader.expression()?;
        if self.is_at_join() {
            return Err(self.refuse("a query joins at most two inputs", "make a view of two, and join that"));
        }
        Ok(Some(Join { left, on }))
    }

    fn is_at_join(&self) -> bool {
        ["join", "inner", "left"].iter().any(|word| self.reader.is(word))
    }

    fn condition(&mut self, word: &str) -> Parse<(Range<usize>, Option<Parsed>)> {
        let place = if self.reader.is(word) { self.reader.place() } else { self.reader.end()..self.reader.end() };
        Ok((place, self.reader.take(word).then(|| self.reader.expression()).transpose()?))
    }

    /// `word BY a, b`, if that is next.
    fn terms(&mut self, word: &str) -> Parse<Vec<Parsed>> {
        if !self.reader.take(word) {
            return Ok(Vec::new());
        }
        self.expect("by")?;
        let is_set = ["rollup", "cube"].iter().any(|word| self.reader.is(word)) && self.reader.ahead(1) == "(";
        if is_set || (self.reader.is("grouping") && self.reader.ahead(1).eq_ignore_ascii_case("sets")) {
            return Err(self.refuse("grouping sets are not supported in a query", "make a view for each set"));
        }
        self.list(|parser| parser.reader.expression())
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Parse<T>) -> Parse<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.reader.take(",") {
            if items.len() == MAX_COLUMNS {
                return Err(self.refuse(&format!("a list has at most {MAX_COLUMNS} items"), ""));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn expect(&mut self, word: &str) -> Parse<()> {
        if self.reader.take(word) { Ok(()) } else { Err(self.unexpected(&word.to_uppercase())) }
    }

    fn unexpected(&self, wanted: &str) -> FilterError {
        match UNSUPPORTED.iter().find(|(word, ..)| self.reader.is(word)) {
            Some((_, what, hint)) => self.refuse(&format!("{what} is not supported in a query"), hint),
            None => self.reader.expected(wanted),
        }
    }

    fn refuse(&self, message: &str, hint: &str) -> FilterError {
        refusal(self.text, self.reader.place(), message, hint)
    }
}
