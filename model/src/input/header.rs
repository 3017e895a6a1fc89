//! Finds a CSV file's header and separator by looking for the type's attribute names. A title above the header is
//! passed over; a row that could be data never is.

use std::{collections::HashMap, io::BufRead};

use super::{Decoded, InputError, csv::Record};
use crate::{
    EventType,
    diagnostic::{fold, quote},
};

/// How far into a file the header is looked for.
const SEARCHED_BYTES: usize = 256 << 10;
const SEARCHED_ROWS: usize = 30;
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];
const DELIMITERS: [u8; 4] = *b",;\t|";

/// Which column holds which attribute.
pub(super) struct Header {
    names: Vec<String>,
    /// For each attribute, its column.
    columns: Vec<Option<usize>>,
    /// The columns of the attributes that are numbers.
    numbers: Vec<usize>,
    /// Every name is quoted, and some column is not text.
    may_quote_everything: bool,
}

/// A row that may be the header, if the file is read with this delimiter.
struct Candidate {
    delimiter: u8,
    row: usize,
    line: u64,
    known: usize,
    filled: usize,
    padded: bool,
}

/// Finds attributes by their exact names, or else without regard to letter case and word separators.
struct Names<'a> {
    event_type: &'a EventType,
    /// `None` where several attributes fold to one name.
    folded: HashMap<String, Option<usize>>,
}

impl Header {
    /// Reads up to the end of the header, and gives the reader for the rows.
    pub(crate) fn read(event_type: &EventType, text: &mut Decoded<'_>) -> Result<(Option<Self>, Record), InputError> {
        let declared = declared_delimiter(text)?;
        let names = Names::new(event_type);
        let head = text.peek(SEARCHED_BYTES)?;
        let delimiters = declared.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
        let candidates = delimiters.iter().flat_map(|&delimiter| candidates(&names, head, delimiter));
        // The first row that names two attributes is the header, however good a later one looks.
        let best = candidates.min_by_key(|row| {
            use std::cmp::Reverse;
            (Reverse(row.known.min(2)), row.known == 1 && row.filled > 1, row.line, Reverse((row.known, row.filled)))
        });
        let mut record = Record::new(best.as_ref().map_or(b',', |best| best.delimiter));
        let Some(best) = best else {
            while record.read(text)? {
                if !record.is_blank() {
                    return Err(InputError::new(format_args!("no header in the first {SEARCHED_ROWS} rows")));
                }
            }
            return Ok((None, record));
        };
        for _ in 0..best.row {
            record.read(text)?;
            if filled(&record) >= best.filled.max(3) {
                return Err(
                    InputError::new("this row looks like data, but comes before the header").on_line(record.line)
                );
            }
        }
        record.padded = best.padded;
        record.read(text)?;
        let header = Self::new(&names, &record).map_err(|mut error| {
            if best.known == 0 {
                error.message = format!("the first row must be a header of attribute names, but {}", error.message);
            }
            error.on_line(record.line)
        })?;
        Ok((Some(header), record))
    }

    fn new(names: &Names<'_>, record: &Record) -> Result<Self, InputError> {
        let mut columns = vec![None; names.event_type.attributes().len()];
        for (column, name) in record.cells().enumerate().filter(|(_, name)| !name.trim().is_empty()) {
            let place =
                names.place(name).ok_or_else(|| InputError::unknown_attribute(names.event_type, name.trim()))?;
            if columns[place].replace(column).is_some() {
                return Err(InputError::repeated_attribute(names.event_type.attributes()[place].name()));
            }
        }
        let attributes = names.event_type.attributes().iter().zip(&columns);
        let types = attributes.filter_map(|(attribute, column)| Some((attribute.sql_type, (*column)?)));
        let numbers =
            types.clone().filter(|(sql_type, _)| sql_type.scalar.is_number()).map(|(_, column)| column).collect();
        let may_quote_everything =
            record.is_all_quoted() && !types.clone().all(|(sql_type, _)| sql_type.may_be_blank());
        Ok(Self {
            names: record.cells().map(|name| name.trim().into()).collect(),
            columns,
            numbers,
            may_quote_everything,
        })
    }

    /// The column of the attribute at `place`.
    pub(crate) fn column(&self, place: usize) -> Option<usize> {
        self.columns[place]
    }

    /// Whether `record` is neither empty nor the header again, as it is where files were joined.
    pub(crate) fn has_event_in(&self, record: &Record) -> bool {
        // With one column, `""` and the column's name are values like any other.
        if self.names.len() == 1 {
            return !record.is_blank() || record.cell(0).1;
        }
        !record.is_blank() && !record.cells().map(|cell| cell.trim_start_matches('\u{feff}').trim()).eq(&self.names)
    }

    /// Whether the file's writer quotes every cell, so that its `""` is just an empty one.
    pub(crate) fn quotes_everything(&self, record: &Record) -> bool {
        self.may_quote_everything && record.is_all_quoted()
    }

    /// Whether `record` has a label such as Total, and otherwise only numbers.
    pub(crate) fn looks_like_totals(&self, record: &Record) -> bool {
        let is_label =
            |cell: &str| TOTALS.iter().any(|label| label.eq_ignore_ascii_case(cell.trim().trim_end_matches(':')));
        let mut filled = record.cells().enumerate().filter(|(_, cell)| !cell.trim().is_empty()).peekable();
        filled.next().is_some_and(|(column, cell)| is_label(cell) && !record.cell(column).1)
            && filled.peek().is_some()
            && filled.all(|(column, _)| self.numbers.contains(&column))
    }

    /// Checks that `record` has a cell under every name, and nothing where there is no name.
    pub(crate) fn check_width(&self, record: &Record) -> Result<(), InputError> {
        let width = record.cells().len();
        if let Some(name) = self.names.iter().skip(width).find(|name| !name.is_empty()) {
            return Err(InputError::new(format_args!("the row ends before the column {}", quote(name))));
        }
        let has_name = |column: usize| self.names.get(column).is_some_and(|name| !name.is_empty());
        match record.cells().enumerate().find(|&(column, cell)| !has_name(column) && !cell.trim().is_empty()) {
            None => Ok(()),
            Some((column, cell)) => Err(InputError::new(format_args!(
                "{} is in column {}, which has no name in the header; put quotes around a value that contains {:?}",
                quote(cell),
                column + 1,
                char::from(record.delimiter)
            ))),
        }
    }
}

impl<'a> Names<'a> {
    fn new(event_type: &'a EventType) -> Self {
        let mut folded = HashMap::new();
        for (place, attribute) in event_type.attributes().iter().enumerate() {
            folded.entry(fold(attribute.name())).and_modify(|only| *only = None).or_insert(Some(place));
        }
        folded.remove("");
        Self { event_type, folded }
    }

    fn place(&self, name: &str) -> Option<usize> {
        let exact = |name| self.event_type.place(name);
        let bare = name.trim().trim_matches('"');
        exact(name).or_else(|| exact(bare)).or_else(|| *self.folded.get(&fold(bare))?)
    }
}

/// Takes the `sep=;` line that tells a spreadsheet the separator.
fn declared_delimiter(text: &mut Decoded<'_>) -> Result<Option<u8>, InputError> {
    let (delimiter, length) = match text.peek(8)? {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter, b'\r' | b'\n', ..] => (*delimiter, 5),
        [b'"', b's', b'e', b'p', b'=', delimiter, b'"', b'\r' | b'\n', ..] => (*delimiter, 7),
        _ => return Ok(None),
    };
    text.consume(length);
    Ok(Some(delimiter))
}

fn candidates(names: &Names<'_>, mut head: &[u8], delimiter: u8) -> Vec<Candidate> {
    let Ok(mut text) = Decoded::new(&mut head) else { return Vec::new() };
    let mut record = Record::new(delimiter);
    let mut found = Vec::new();
    for row in 0..SEARCHED_ROWS {
        // With the wrong delimiter the text may well be malformed. With the right one, the error comes up again.
        if !record.read(&mut text).unwrap_or(false) {
            break;
        }
        if !record.is_blank() {
            let known = record.cells().filter(|name| names.place(name).is_some()).count();
            let padded =
                filled(&record) > 1 && record.cells().skip(1).all(|name| name.is_empty() || name.starts_with(' '));
            found.push(Candidate { delimiter, row, line: record.line, known, filled: filled(&record), padded });
        }
    }
    found
}

fn filled(record: &Record) -> usize {
    record.cells().filter(|cell| !cell.trim().is_empty()).count()
}
