//! The stored form of a document's state. Its changes and its dump are both lists of entries, and each piece begins with
//! the version of the format.
//!
//! ```text
//! kind u8 | number u64 | length u32 | body
//!
//! 0 format      the version
//! 1 made        an instance    JSON: its key, and the constants of its variables
//! 2 streams     an instance    JSON: when it began and ends, and how many events each stream has left
//! 3 pattern     an instance    a piece of its pattern's state
//! 4 finished    a time         JSON: a key, and its verdict
//! 5 forgotten   how many of the earliest finished keys
//! 6 feed        a stream       JSON: its inputs
//! 7 tally                      JSON: the counters
//! ```
//!
//! Numbers are little-endian.

use serde::{Serialize, de::DeserializeOwned};
use tidings_model::Timestamp;
use tidings_views::Error;

use super::{
    Document, Serial,
    blueprint::error,
    instance::{Instance, Standing},
};
use crate::pattern::State;

const VERSION: u64 = 1;
const HEADER_BYTES: usize = 1 + 8 + 4;
const PIECE_BYTES: usize = 1 << 20;

const FORMAT: u8 = 0;
const MADE: u8 = 1;
const STREAMS: u8 = 2;
const PATTERN: u8 = 3;
const FINISHED: u8 = 4;
const FORGOTTEN: u8 = 5;
const FEED: u8 = 6;
const TALLY: u8 = 7;

/// A piece that is being written.
#[derive(Default)]
pub(super) struct Piece(Vec<u8>);

impl Piece {
    pub(crate) fn made(&mut self, serial: Serial, instance: &Instance) {
        self.json(MADE, serial, &(&instance.key, &instance.values));
        self.streams(serial, instance);
    }

    pub(crate) fn streams(&mut self, serial: Serial, instance: &Instance) {
        self.json(STREAMS, serial, &(instance.began, instance.ends, &instance.left));
    }

    pub(crate) fn pattern(&mut self, serial: Serial, changes: &[u8]) {
        if !changes.is_empty() {
            self.entry(PATTERN, serial, changes);
        }
    }

    pub(crate) fn finished(&mut self, key: &str, verdict: bool, time: Timestamp) {
        self.json(FINISHED, time.as_micros().cast_unsigned(), &(key, verdict));
    }

    pub(crate) fn forgotten(&mut self, count: usize) {
        self.entry(FORGOTTEN, count as u64, &[]);
    }

    fn json(&mut self, kind: u8, number: u64, body: &impl Serialize) {
        self.entry(kind, number, &serde_json::to_vec(body).expect("JSON can hold what is stored"));
    }

    fn entry(&mut self, kind: u8, number: u64, body: &[u8]) {
        if self.0.is_empty() && kind != FORMAT {
            self.entry(FORMAT, VERSION, &[]);
        }
        self.0.push(kind);
        self.0.extend_from_slice(&number.to_le_bytes());
        self.0.extend_from_slice(&(body.len() as u32).to_le_bytes());
        self.0.extend_from_slice(body);
    }

    /// Gives it out and begins the next, if it has so many bytes.
    fn pass(&mut self, bytes: usize, out: &mut dyn FnMut(&[u8])) {
        if self.0.len() >= bytes {
            out(&self.0);
            self.0.clear();
        }
    }
}

impl Document {
    pub(super) fn write_changes(&mut self, out: &mut Vec<u8>) {
        for (stream, feed) in (0..).zip(&mut self.feeds) {
            if std::mem::take(&mut feed.changed) {
                self.changes.json(FEED, stream, feed);
            }
        }
        if !self.changes.0.is_empty() || self.tally.skipped > 0 {
            self.changes.json(TALLY, 0, &self.tally);
        }
        out.extend(std::mem::take(&mut self.changes).0);
    }

    pub(super) fn write_dump(&self, out: &mut dyn FnMut(&[u8])) {
        let mut piece = Piece::default();
        piece.json(TALLY, 0, &self.tally);
        (0..).zip(&self.feeds).for_each(|(stream, feed)| piece.json(FEED, stream, feed));
        for (time, key) in &self.instances.finished {
            piece.finished(key, matches!(self.instances.keys.get(key), Some(Standing::Finished(true))), *time);
            piece.pass(PIECE_BYTES, out);
        }
        for (serial, instance) in &self.instances.open {
            piece.made(*serial, instance);
            self.blueprint.plan.dump(&instance.state, &mut |state| {
                piece.pattern(*serial, state);
                piece.pass(PIECE_BYTES, out);
            });
        }
        piece.pass(1, out);
    }

    pub(super) fn read_piece(&mut self, mut piece: &[u8]) -> Result<(), Error> {
        while !piece.is_empty() {
            let (header, rest) = piece.split_first_chunk::<HEADER_BYTES>().ok_or_else(damaged)?;
            let [kind, number @ .., a, b, c, d] = *header;
            let (body, rest) = rest.split_at_checked(u32::from_le_bytes([a, b, c, d]) as usize).ok_or_else(damaged)?;
            self.read_entry(kind, u64::from_le_bytes(number), body)?;
            piece = rest;
        }
        Ok(())
    }

    fn read_entry(&mut self, kind: u8, number: u64, body: &[u8]) -> Result<(), Error> {
        let Self { blueprint, instances, feeds, tally, .. } = self;
        match kind {
            FORMAT if number == VERSION => {}
            FORMAT => {
                return Err(Error(format!(
                    "the document's state has format {number}, and this program reads {VERSION}"
                )));
            }
            MADE => {
                let ((key, values), left) = (json(body)?, vec![None; blueprint.streams.len()].into());
                instances
                    .insert(number, Instance { key, values, began: None, ends: None, left, state: State::default() });
            }
            STREAMS => {
                let instance = instances.open.get_mut(&number).ok_or_else(damaged)?;
                (instance.began, instance.ends, instance.left) = json(body)?;
                if instance.left.len() != blueprint.streams.len() {
                    return Err(damaged());
                }
            }
            PATTERN => {
                let instance = instances.open.get_mut(&number).ok_or_else(damaged)?;
                blueprint.plan.restore(&mut instance.state, body).map_err(error)?;
            }
            FINISHED => {
                let (key, verdict) = json(body)?;
                instances.finish(key, verdict, Timestamp::from_micros(number.cast_signed()));
            }
            FORGOTTEN => instances.forget(number as usize),
            FEED => *feeds.get_mut(number as usize).ok_or_else(damaged)? = json(body)?,
            TALLY => *tally = json(body)?,
            _ => return Err(damaged()),
        }
        Ok(())
    }
}

fn json<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(body).map_err(|_| damaged())
}

fn damaged() -> Error {
    Error("the document's stored state is damaged".into())
}
