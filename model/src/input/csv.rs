//! Events in CSV. As in PostgreSQL's `COPY`, an empty cell is NULL and `""` is empty text. A row that does not fit the
//! header, or a quote that is left open, is an error, since either would shift or swallow values.

use std::io::BufRead;

use csv_core::ReadFieldResult;

use super::{Decoded, Events, InputError, Published, header::Header, spelling, write_data, write_value};
use crate::{EventType, diagnostic::quote, value::Field};

/// The most cells in a row: the width of a spreadsheet.
const MAX_CELLS: usize = 16_384;
/// A row is taken for the last if nothing follows it within this distance.
const TAIL_BYTES: usize = 4096;

pub(super) struct CsvEvents<'a> {
    event_type: &'a EventType,
    text: Decoded<'a>,
    /// `None` for a file with nothing in it.
    header: Option<Header>,
    record: Record,
}

impl<'a> CsvEvents<'a> {
    pub(crate) fn new(event_type: &'a EventType, mut text: Decoded<'a>) -> Result<Self, InputError> {
        let (header, record) = Header::read(event_type, &mut text)?;
        Ok(Self { event_type, text, header, record })
    }
}

impl Events for CsvEvents<'_> {
    fn next<'d>(&mut self, data: &'d mut Vec<u8>) -> Result<Option<Published<'d>>, InputError> {
        let (Some(header), record) = (&self.header, &mut self.record) else { return Ok(None) };
        loop {
            if !record.read(&mut self.text)? {
                return Ok(None);
            }
            if header.has_event_in(record) {
                break;
            }
        }
        if header.looks_like_totals(record)
            && self.text.peek(TAIL_BYTES)?.iter().all(|byte| b" \t\r\n,;|".contains(byte))
        {
            let message = "the last row looks like totals; remove it, or put its label in quotes if it is an event";
            return Err(InputError::new(message).on_line(record.line));
        }
        let quotes_tell = !header.quotes_everything(record);
        let written = header.check_width(record).and_then(|()| {
            write_data(self.event_type, data, |place, attribute, out| {
                let Some(column) = header.column(place) else {
                    return write_value(attribute, Field::Json("null"), out);
                };
                let (cell, quoted) = record.cell(column);
                let respelt = spelling::respell(attribute.sql_type, cell, quoted && quotes_tell, record.delimiter)
                    .map_err(|cause| InputError::bad_value(attribute, Field::Text(cell), &cause))?;
                write_value(attribute, respelt.as_deref().map_or(Field::Json("null"), Field::Text), out)
            })
        });
        written
            .map(|()| Some(Published { data, time: None, effect: crate::Effect::Upsert }))
            .map_err(|error| error.on_line(record.line))
    }
}

/// The latest row, and the means to read the next. `csv_core` is used directly because it shows which cells were quoted.
pub(super) struct Record {
    reader: csv_core::Reader,
    pub delimiter: u8,
    /// Spaces around cells are layout, not data.
    pub padded: bool,
    /// The line on which the row begins.
    pub line: u64,
    text: String,
    /// Where each cell ends in `text`, and whether it was quoted.
    cells: Vec<(usize, bool)>,
}

impl Record {
    pub(crate) fn new(delimiter: u8) -> Self {
        let reader = csv_core::ReaderBuilder::new().delimiter(delimiter).build();
        Self { reader, delimiter, padded: false, line: 1, text: String::new(), cells: Vec::new() }
    }

    /// Reads the next row, if there is one.
    pub(crate) fn read(&mut self, from: &mut Decoded<'_>) -> Result<bool, InputError> {
        while let [b'\r' | b'\n', ..] = from.ready()? {
            from.consume(1);
            from.start_row();
        }
        from.start_row();
        self.line = from.line();
        self.cells.clear();
        let mut bytes = std::mem::take(&mut self.text).into_bytes();
        bytes.clear();
        if from.ready()?.is_empty() {
            return Ok(false);
        }
        while !self.read_cell(from, &mut bytes).map_err(|error| error.on_line(self.line))? {}
        self.text = String::from_utf8(bytes).map_err(InputError::new)?;
        Ok(true)
    }

    /// Appends a cell to `bytes`, and says whether it is the row's last.
    fn read_cell(&mut self, from: &mut Decoded<'_>, bytes: &mut Vec<u8>) -> Result<bool, InputError> {
        if self.cells.len() == MAX_CELLS {
            return Err(InputError::new(format_args!("the row has more than {MAX_CELLS} cells")));
        }
        while self.padded && from.ready()?.starts_with(b" ") {
            from.consume(1);
        }
        let quoted = from.ready()?.starts_with(b"\"");
        let (start, mut quotes, mut after_quote) = (bytes.len(), 0, 0);
        let mut output = [0; 256];
        let last = loop {
            let input = from.ready()?;
            let (result, read, written) = self.reader.read_field(input, &mut output);
            bytes.extend_from_slice(&output[..written]);
            for &byte in if quoted { &input[..read] } else { &[] } {
                quotes += usize::from(byte == b'"');
                let is_layout = matches!(byte, b'"' | b' ' | b'\r' | b'\n') || byte == self.delimiter;
                if quotes % 2 == 0 && !is_layout {
                    return Err(InputError::new("text follows a closing quote; write a quote inside a cell as \"\""));
                }
                after_quote += usize::from(quotes % 2 == 0 && byte == b' ');
            }
            from.consume(read);
            match result {
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
                ReadFieldResult::Field { record_end } => break record_end,
                ReadFieldResult::End => break true,
            }
        };
        if quotes % 2 == 1 {
            let cell = quote(&String::from_utf8_lossy(&bytes[start..]));
            return Err(InputError::new(format_args!("the quote before {cell} is never closed")));
        }
        let padding = if self.padded && !quoted { bytes.len() - start } else { after_quote };
        let spaces = bytes[start..].iter().rev().take(padding).take_while(|&&byte| byte == b' ').count();
        bytes.truncate(bytes.len() - spaces);
        self.cells.push((bytes.len(), quoted));
        Ok(last)
    }

    /// The text of a cell that the row has, and whether it was quoted.
    pub(crate) fn cell(&self, column: usize) -> (&str, bool) {
        let start = column.checked_sub(1).map_or(0, |before| self.cells[before].0);
        let (end, quoted) = self.cells[column];
        (&self.text[start..end], quoted)
    }

    pub(crate) fn cells(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.cells.len()).map(|column| self.cell(column).0)
    }

    pub(crate) fn is_all_quoted(&self) -> bool {
        self.cells.iter().all(|&(_, quoted)| quoted)
    }

    /// Whether the row has nothing but separators and spaces. Old DOS programs end a file with Ctrl-Z.
    pub(crate) fn is_blank(&self) -> bool {
        self.text.trim_matches(|c: char| c.is_whitespace() || c == '\x1a').is_empty()
    }
}
