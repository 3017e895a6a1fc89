//! Turns an outbox row into a record. The record depends on nothing but the row and the source's name, so it is the
//! same whenever the row is sent again.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};
use tidings_model::{
    EventId, Timestamp,
    record::{Effect, MAX_EVENT_BYTES, Record},
};
use tokio_postgres::{
    Row,
    types::{FromSql, Type},
};

use crate::{Error, catalog::Version};

/// PostgreSQL counts time from the year 2000.
const POSTGRES_EPOCH_MICROS: i64 = 946_684_800_000_000;

/// A row of a batch, borrowed from the bytes that the server sent.
pub(crate) struct OutboxRow<'a> {
    xid: u64,
    serial: u64,
    time: Timestamp,
    /// The store's id of its type's version.
    pub version: i32,
    effect: Effect,
    stored_bytes: i32,
    /// Absent if it was too large to fetch, or cannot be converted to UTF-8.
    data: Option<&'a str>,
}

/// The part of every event's id that comes from its source's name.
#[derive(Clone, Copy)]
pub(crate) struct IdSeed([u8; 16]);

impl IdSeed {
    pub(crate) fn new(source: &str) -> Self {
        Self(half_digest(source.as_bytes()))
    }
}

impl<'a> OutboxRow<'a> {
    pub(crate) fn new(row: &'a Row) -> Result<Self, Error> {
        let at = row.try_get::<_, Word>(2)?.0.cast_signed();
        Ok(Self {
            xid: row.try_get::<_, Word>(0)?.0,
            serial: row.try_get::<_, Word>(1)?.0,
            time: Timestamp::from_micros(at.saturating_add(POSTGRES_EPOCH_MICROS)),
            version: row.try_get(3)?,
            effect: match row.try_get::<_, i16>(6)? {
                1 => Effect::Retract,
                2 => Effect::Reset,
                _ => Effect::Upsert,
            },
            stored_bytes: row.try_get(4)?,
            data: row.try_get(5)?,
        })
    }

    /// Appends the row's record to `out`. An event that cannot be carried becomes a fault, which keeps its position.
    pub(crate) fn encode(&self, seed: IdSeed, sequence: u64, version: &Version, out: &mut Vec<u8>) {
        let checked = version.unreadable.clone().map_or_else(|| self.checked_data(), Err);
        let (Ok(data) | Err(data)) = checked.as_ref().copied().map_err(String::as_str);
        let record = Record {
            sequence,
            txid: Some(self.xid),
            effect: self.effect,
            fault: checked.is_err(),
            ..Record::unplaced(version.event_type.version(), self.time, self.id(seed), data.as_bytes())
        };
        record.encode(out);
    }

    /// Conversion to UTF-8 can carry data over the limit after the server has measured it, so it is measured again.
    fn checked_data(&self) -> Result<&'a str, String> {
        self.data.filter(|data| data.len() <= MAX_EVENT_BYTES).ok_or_else(|| {
            let bytes = self.data.map_or(self.stored_bytes.unsigned_abs() as usize, str::len);
            if bytes <= MAX_EVENT_BYTES {
                return "the event has bytes that cannot be converted from the database's encoding to UTF-8".into();
            }
            format!("the event has {bytes} bytes of data, and the limit is {MAX_EVENT_BYTES}")
        })
    }

    fn id(&self, seed: IdSeed) -> EventId {
        let mut input = [0; 40];
        input[..16].copy_from_slice(&seed.0);
        input[16..24].copy_from_slice(&self.xid.to_be_bytes());
        input[24..32].copy_from_slice(&self.serial.to_be_bytes());
        input[32..].copy_from_slice(&self.time.as_micros().to_be_bytes());
        EventId(u128::from_be_bytes(half_digest(&input)))
    }
}

/// The rows of a whole batch in the order that `_open_batch` gives them, on which their numbers rest: transactions by
/// their last serial, and each one's rows by theirs. None if the data of any was left in the table.
pub(crate) fn in_order(rows: Vec<Row>) -> Result<Option<Vec<Row>>, Error> {
    let (mut last_serials, mut placed) = (BTreeMap::new(), Vec::with_capacity(rows.len()));
    for row in rows {
        let OutboxRow { xid, serial, data: Some(_), .. } = OutboxRow::new(&row)? else { return Ok(None) };
        let last = last_serials.entry(xid).or_insert(serial);
        *last = serial.max(*last);
        placed.push((xid, serial, row));
    }
    placed.sort_unstable_by_key(|(xid, serial, _)| (last_serials[xid], *serial));
    Ok(Some(placed.into_iter().map(|(.., row)| row).collect()))
}

fn half_digest(bytes: &[u8]) -> [u8; 16] {
    let mut half = [0; 16];
    half.copy_from_slice(&Sha256::digest(bytes)[..16]);
    half
}

/// The eight bytes of an `xid8`, a `bigint` or a `timestamptz`.
struct Word(u64);

impl FromSql<'_> for Word {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(u64::from_be_bytes(raw.try_into()?)))
    }

    fn accepts(column: &Type) -> bool {
        matches!(*column, Type::XID8 | Type::INT8 | Type::TIMESTAMPTZ)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Subscribers deduplicate on ids, so no release may compute them differently. The value is from Python's hashlib.
    #[test]
    fn an_id_is_a_fixed_function_of_the_source_and_the_row() {
        let time = Timestamp::from_micros(3);
        let row = OutboxRow {
            xid: 1,
            serial: 2,
            time,
            version: 1,
            effect: Effect::Upsert,
            stored_bytes: 2,
            data: Some("{}"),
        };
        assert_eq!(row.id(IdSeed::new("shop")).to_string(), "f513b46c-3d81-1f11-3586-c31a6c90dfa2");
    }
}
