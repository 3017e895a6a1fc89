//! Events from applications, which the broker checks and numbers. A publish is stored whole or not at all.

use std::sync::Arc;

use bytes::Bytes;
use tidings_model::{
    EventId, EventType, Incarnation, Receipt, Refusal, RefusalCode, SourceKind, SourceName, Timestamp,
    input::{self, Format},
    record::{self, MAX_EVENT_BYTES, Record},
    wire::IdempotencyKey,
};

use crate::{
    log::{Key, Log, Pieces},
    node::{Node, blocking},
    promise::Promise,
};

/// Up to this size a publish is checked on the spot, which is quicker than handing it to another thread.
const INLINE_BYTES: usize = 32 << 10;
/// The most that one publish may grow to, once every row has every attribute's name.
const MAX_STORED_BYTES: usize = 256 << 20;

pub(crate) struct Publish {
    pub(crate) type_name: String,
    pub(crate) source: Option<SourceName>,
    pub(crate) key: Option<IdempotencyKey>,
    pub(crate) events: Bytes,
    /// None for the records of the native protocol.
    pub(crate) format: Option<Format>,
}

/// A publish that has its place in a log.
pub(crate) struct Accepted {
    log: Arc<Log>,
    receipt: Receipt,
}

impl Accepted {
    /// Waits until it is on disk.
    pub(crate) async fn synced(self) -> Result<Receipt, Refusal> {
        self.log.synced(self.receipt.first + self.receipt.count - 1).await.map(|()| self.receipt)
    }
}

/// The version that `source` publishes: the one it advertised, else the one open to all, else the newest.
pub(crate) fn definition(node: &Node, type_name: &str, source: Option<&SourceName>) -> Result<EventType, Refusal> {
    let entry = node.catalog.entry(type_name);
    let own = entry.advertisement(Some(source.unwrap_or(&node.folder.name)));
    let advertisement = own.or_else(|| entry.advertisement(None)).or(entry.advertisements.last());
    node.catalog.version(advertisement.ok_or_else(|| node.catalog.unknown_type(type_name))?.version)
}

impl Publish {
    /// Checks the events and appends them. Publishes that are accepted one after another are stored in that order.
    pub(crate) async fn accept(self, node: &Arc<Node>) -> Result<Accepted, Refusal> {
        let kind = if self.source.is_some() { SourceKind::Publisher } else { SourceKind::Broker };
        let name = self.source.clone().unwrap_or_else(|| node.folder.name.clone());
        let known = node.sources.get(&name);
        known.as_ref().map_or(Ok(()), |source| source.admit(kind))?;
        let key = self.key.as_ref().map(|key| Key::new(key, self.digest())).transpose()?;

        let type_name = self.type_name.clone();
        let checked = match self.events.len() {
            ..=INLINE_BYTES => self.check(node),
            _ => blocking(node, move |node| self.check(node)).await,
        };
        let (source, pieces) = match (known, checked) {
            (Some(source), Ok(pieces)) => (source, pieces),
            (None, Ok(pieces)) => (blocking(node, move |node| node.sources.get_or_create(&name, kind)).await?, pieces),
            // The type may have changed since a first copy was stored. That copy's answer still holds.
            (Some(source), Err(refusal)) => {
                let receipt = source.current().earlier(key).ok().flatten().ok_or(refusal)?;
                return Ok(Accepted { log: source.current().clone(), receipt });
            }
            (None, Err(refusal)) => return Err(refusal),
        };
        source.admit(kind)?;
        let log = source.current().clone();
        node.carry(&type_name, &log).await?;
        Ok(Accepted { receipt: log.append(key, pieces).await?, log })
    }

    /// Of the type and the data. Times are left out, since an application that tries again stamps its events anew.
    fn digest(&self) -> u32 {
        let mut digest = crc32fast::Hasher::new();
        digest.update(self.type_name.as_bytes());
        match self.format {
            Some(_) => digest.update(&self.events),
            None => record::records(&self.events).flatten().for_each(|(record, _)| digest.update(record.data)),
        }
        digest.finalize()
    }

    /// The events as records in canonical form, or the first thing wrong with them.
    fn check(&self, node: &Node) -> Result<Pieces, Refusal> {
        let event_type = definition(node, &self.type_name, self.source.as_ref())?;
        let promise = Promise::of(&node.catalog, self.source.as_ref().unwrap_or(&node.folder.name), event_type.clone());
        let (version, now) = (event_type.version(), Timestamp::now());
        // Ids do not follow from positions, which a broker put back to an older copy would give out again.
        let first_id = EventId::random();
        let mut pieces = Pieces::new(self.events.len() + 64);
        let mut add = |data: &[u8], time: Option<Timestamp>| {
            let row = pieces.count() + 1;
            let refuse = |code, detail: &str| {
                let mut refusal = Refusal::new(code, format!("row {row}: {detail}"));
                refusal.row = Some(row);
                refusal
            };
            if data.len() > MAX_EVENT_BYTES {
                let detail = format!("the event is past the limit of {} MiB", MAX_EVENT_BYTES >> 20);
                return Err(refuse(RefusalCode::TooLarge, &detail));
            }
            if pieces.bytes() > MAX_STORED_BYTES {
                let detail = format!("the events grow past {} MiB as JSON; send fewer at once", MAX_STORED_BYTES >> 20);
                return Err(refuse(RefusalCode::TooLarge, &detail));
            }
            let time = time.unwrap_or(now);
            let record = Record {
                sequence: 0,
                version,
                time,
                id: EventId(first_id.0.wrapping_add(row.into())),
                txid: None,
                fault: false,
                data,
            };
            promise.check(Incarnation(0), &record).map_err(|detail| refuse(RefusalCode::Invalid, &detail))?;
            pieces.push(&record);
            Ok(())
        };

        if let Some(format) = self.format {
            input::read_events(&event_type, format, &self.events[..], |event| add(event.data, event.time))?;
        } else {
            let mut canonical = Vec::new();
            for (row, record) in (1..).zip(record::records(&self.events)) {
                let (record, _) = record.map_err(|error| Refusal::new(RefusalCode::Invalid, error))?;
                canonical.clear();
                input::canonicalize(&event_type, row, record.data, &mut canonical)?;
                add(&canonical, Some(record.time))?;
            }
        }
        Ok(pieces)
    }
}
