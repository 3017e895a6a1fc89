//! Columns of text for a terminal. A cell never holds a control character, so data cannot move the cursor or break a row.

/// A column is not widened past this for the sake of one long cell.
const MAX_WIDTH: usize = 48;

/// The widths of columns, which grow to fit the rows that they have seen.
#[derive(Default)]
pub struct Table {
    widths: Vec<usize>,
}

impl Table {
    /// Lays out rows that are all known, under a header.
    pub fn whole<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Vec<u8> {
        let rows: Vec<_> = std::iter::once(header.map(String::from)).chain(rows).collect();
        let (mut table, mut out) = (Self::default(), Vec::new());
        rows.iter().for_each(|row| table.fit(row));
        rows.iter().for_each(|row| table.write(row, &mut out));
        out
    }

    /// Widens the columns for `row`.
    pub fn fit(&mut self, row: &[String]) {
        self.widths.resize(row.len(), 0);
        for (width, cell) in self.widths.iter_mut().zip(row) {
            *width = printable(cell).chars().count().clamp(*width, MAX_WIDTH);
        }
    }

    /// Appends `row` as a line.
    pub fn write(&mut self, row: &[String], out: &mut Vec<u8>) {
        self.fit(row);
        let line: String =
            row.iter().zip(&self.widths).map(|(cell, width)| format!("{:width$}  ", printable(cell))).collect();
        out.extend_from_slice(line.trim_end().as_bytes());
        out.push(b'\n');
    }
}

fn printable(cell: &str) -> String {
    let mut shown = String::new();
    for c in cell.chars() {
        // The marks that change the direction of text would reorder the columns after them.
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}
