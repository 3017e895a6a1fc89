//! What the journal says. A bundle is a row of entries, each `length u64 | kind u8 | fields`, little-endian.
//! Backups hold entries too, so a change here is a change of their format as well.

use bytes::{Buf, BufMut, Bytes};
use tidings_bridge::amqp::Retention;
use tidings_model::{Incarnation, Mark, Timestamp, Tip};

use crate::log::Batch;

pub(crate) enum Entry {
    /// A log has reached `after`, and goes on with these whole appends, if any.
    Events {
        log: Incarnation,
        after: Tip,
        batches: Vec<Batch>,
    },
    /// The store's commit of this number, counted by the folder. Number 0 is rows of a snapshot.
    Changes {
        serial: u64,
        changes: Bytes,
    },
    /// What came before is void, and the whole folder follows.
    Reset,
    /// Between this and the next [`Entry::End`] are every row of the store and the tip of every log.
    Begin(Retention),
    End,
}

impl Entry {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![0; 8];
        match self {
            Self::Events { log, after, batches } => {
                bytes.reserve(33 + batches.iter().map(Batch::bytes).sum::<usize>());
                bytes.put_u8(1);
                [log.0, after.sequence, after.mark.0].into_iter().for_each(|field| bytes.put_u64_le(field));
                bytes.put_i64_le(after.time.as_micros());
                batches.iter().for_each(|batch| batch.encode(&mut bytes));
            }
            Self::Changes { serial, changes } => {
                bytes.put_u8(2);
                bytes.put_u64_le(*serial);
                bytes.put_slice(changes);
            }
            Self::Reset => bytes.put_u8(3),
            Self::Begin(retention) => {
                bytes.put_u8(4);
                bytes.put_u64_le(retention.seconds);
                bytes.put_u64_le(retention.bytes.unwrap_or(0));
            }
            Self::End => bytes.put_u8(5),
        }
        let length = bytes.len() as u64 - 8;
        bytes[..8].copy_from_slice(&length.to_le_bytes());
        bytes
    }

    /// Takes the first entry off a bundle.
    pub(super) fn decode(bundle: &mut Bytes) -> Option<Self> {
        let length = usize::try_from(bundle.try_get_u64_le().ok()?).ok().filter(|length| *length <= bundle.len())?;
        let mut fields = bundle.split_to(length);
        let kind = fields.try_get_u8().ok()?;
        let mut number = || fields.try_get_u64_le().ok();
        Some(match kind {
            1 => {
                let (log, sequence, mark) = (Incarnation(number()?), number()?, Mark(number()?));
                let after = Tip { sequence, mark, time: Timestamp::from_micros(number()?.cast_signed()) };
                let mut batches = Vec::new();
                while !fields.is_empty() {
                    batches.push(Batch::decode(&mut fields)?);
                }
                Self::Events { log, after, batches }
            }
            2 => Self::Changes { serial: number()?, changes: fields },
            3 => Self::Reset,
            4 => Self::Begin(Retention { seconds: number()?, bytes: Some(number()?).filter(|bytes| *bytes > 0) }),
            5 => Self::End,
            _ => return None,
        })
    }
}
