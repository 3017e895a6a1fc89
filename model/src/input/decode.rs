//! Turns a file's bytes into UTF-8, counts its lines and bounds its rows, so that the readers of the formats need not.
//! An encoding is taken from what the file says about itself; it is never guessed from accented letters.

use std::io::{self, BufRead, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::InputError;
use crate::record::MAX_EVENT_BYTES;

/// The most text for one event. Escapes and markup make that longer than its data.
const MAX_ROW_BYTES: usize = 4 * MAX_EVENT_BYTES;
/// Enough for a byte order mark or an XML declaration.
const HEAD_BYTES: u64 = 128;
const CHUNK_BYTES: usize = 64 << 10;

/// The text of a file.
pub(crate) struct Decoded<'a> {
    from: io::Chain<io::Cursor<Vec<u8>>, &'a mut dyn BufRead>,
    decoder: Decoder,
    text: Vec<u8>,
    at: usize,
    /// Why nothing follows `text`.
    end: Option<End>,
    line: u64,
    row_bytes: usize,
}

#[derive(PartialEq)]
enum End {
    File,
    Malformed,
}

impl<'a> Decoded<'a> {
    pub(crate) fn new(from: &'a mut dyn BufRead) -> Result<Self, InputError> {
        let mut head = Vec::new();
        from.take(HEAD_BYTES).read_to_end(&mut head).map_err(InputError::new)?;
        let decoder = encoding(&head).map_err(InputError::new)?.new_decoder_with_bom_removal();
        let from = io::Cursor::new(head).chain(from);
        Ok(Self { from, decoder, text: Vec::new(), at: 0, end: None, line: 1, row_bytes: 0 })
    }

    /// The line that the next byte is on.
    pub(crate) fn line(&self) -> u64 {
        self.line
    }

    /// Begins to count the bytes of another row.
    pub(crate) fn start_row(&mut self) {
        self.row_bytes = 0;
    }

    /// The next `length` bytes or more, unless the text ends before.
    pub(crate) fn peek(&mut self, length: usize) -> Result<&[u8], InputError> {
        while self.text.len() - self.at < length && self.end.is_none() {
            self.decode_more().map_err(InputError::new)?;
        }
        Ok(&self.text[self.at..])
    }

    /// The text that is ready to be consumed, which is empty only at the end.
    pub(crate) fn ready(&mut self) -> Result<&[u8], InputError> {
        let line = self.line;
        self.fill_buf().map_err(|error| InputError::new(error).on_line(line))
    }

    fn decode_more(&mut self) -> io::Result<()> {
        self.text.drain(..std::mem::take(&mut self.at));
        let bytes = match self.from.fill_buf() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
            bytes => bytes?,
        };
        let (bytes, start) = (&bytes[..bytes.len().min(CHUNK_BYTES)], self.text.len());
        let last = bytes.is_empty();
        self.text.resize(start + bytes.len() + 16, 0);
        let (result, read, written) =
            self.decoder.decode_to_utf8_without_replacement(bytes, &mut self.text[start..], last);
        self.text.truncate(start + written);
        self.from.consume(read);
        self.end = if matches!(result, DecoderResult::Malformed(..)) {
            Some(End::Malformed)
        } else {
            last.then_some(End::File)
        };
        Ok(())
    }
}

impl BufRead for Decoded<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.row_bytes > MAX_ROW_BYTES {
            let size = MAX_ROW_BYTES >> 20;
            return Err(io::Error::other(format!(
                "the row is longer than {size} MiB; is a quote or bracket left open?"
            )));
        }
        while self.at == self.text.len() && self.end.is_none() {
            self.decode_more()?;
        }
        if self.at == self.text.len() && self.end == Some(End::Malformed) {
            let encoding = self.decoder.encoding().name();
            return Err(io::Error::other(format!(
                "the text is not valid {encoding}; save the file with the encoding UTF-8"
            )));
        }
        Ok(&self.text[self.at..])
    }

    fn consume(&mut self, length: usize) {
        self.line += self.text[self.at..self.at + length].iter().filter(|&&byte| byte == b'\n').count() as u64;
        self.at += length;
        self.row_bytes += length;
    }
}

impl Read for Decoded<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(into)?;
        self.consume(length);
        Ok(length)
    }
}

fn encoding(head: &[u8]) -> Result<&'static Encoding, String> {
    Ok(match head {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            return Err("this is a workbook or an archive; save the sheet as CSV".into());
        }
        [0x1f, 0x8b, ..] => return Err("this file is compressed with gzip; unpack it first".into()),
        [0xff, 0xfe, 0, 0, ..] | [0, 0, ..] => return Err("this is UTF-32 or not text; save it as UTF-8".into()),
        [0xff, 0xfe, ..] | [_, 0, ..] => UTF_16LE,
        [0xfe, 0xff, ..] | [0, ..] => UTF_16BE,
        _ => match declared_encoding(head) {
            None => UTF_8,
            // A declaration that could be read as ASCII is wrong if it says UTF-16.
            Some(label) => {
                Encoding::for_label_no_replacement(label).map(Encoding::output_encoding).ok_or_else(|| {
                    format!("the encoding \"{}\" is unknown; save the file as UTF-8", label.escape_ascii())
                })?
            }
        },
    })
}

fn declared_encoding(head: &[u8]) -> Option<&[u8]> {
    let declaration = head.strip_prefix(b"<?xml")?.split(|&byte| byte == b'>').next()?;
    declaration[memchr::memmem::find(declaration, b"encoding")?..].split(|byte| b"\"'".contains(byte)).nth(1)
}
