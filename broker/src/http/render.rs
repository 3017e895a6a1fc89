//! A subscription's steps as server-sent events or NDJSON. Each message has the cursor that stands right after it.

use std::io::Write;

use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};
use tidings_model::{Cursor, EventRef, EventType, Mode, Notice, Numbers, Refusal, record, wire::Range};

use crate::{catalog::Catalog, delivery::Step, node::Node};

/// A chunk of the body ends with the message that takes it past this size.
const CHUNK_BYTES: usize = 128 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Framing {
    ServerSent,
    /// With `cursors` each event has its cursor. Without, a notice follows each run of events.
    Lines {
        cursors: bool,
    },
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Encoding {
    #[default]
    Json,
    Xml,
}

pub(super) struct Renderer {
    framing: Framing,
    encoding: Encoding,
    mode: Mode,
    numbers: Numbers,
    cursor: Cursor,
    /// The version of the last event.
    version: Option<EventType>,
    out: Vec<u8>,
}

impl Renderer {
    pub(super) fn new(framing: Framing, encoding: Encoding, (mode, numbers): (Mode, Numbers), cursor: Cursor) -> Self {
        Self { framing, encoding, mode, numbers, cursor, version: None, out: Vec::new() }
    }

    /// Renders the start of `step`, and gives what is left of it. A cursor of many sources can make an event's message far
    /// larger than its record.
    pub(super) fn render(&mut self, node: &Node, step: Step) -> Result<(Bytes, Option<Step>), Refusal> {
        let (mut rest, meters) = (None, &node.disk.meters);
        match step {
            Step::Notice(notice) => {
                meters.told(&notice);
                self.notice(&notice);
            }
            Step::Range(range, mut records) => {
                let bytes = records.len();
                let events = self.range(&node.catalog, &range, &mut records)?;
                meters.delivered.add(events, bytes - records.len());
                rest = (!records.is_empty()).then_some(Step::Range(range, records));
            }
        }
        Ok((std::mem::take(&mut self.out).into(), rest))
    }

    pub(super) fn keep_alive(&mut self) -> Bytes {
        match self.framing {
            Framing::ServerSent => self.out.extend_from_slice(b":\n\n"),
            Framing::Lines { .. } => self.notice(&Notice::Cursor),
        }
        std::mem::take(&mut self.out).into()
    }

    /// Gives how many records it took.
    fn range(&mut self, catalog: &Catalog, range: &Range, rest: &mut Bytes) -> Result<u64, Refusal> {
        self.out.reserve((rest.len() * 4).min(CHUNK_BYTES + CHUNK_BYTES / 8));
        let all = rest.clone();
        let (mut told, mut taken) = (false, 0);
        for (record, encoded) in record::records(&all).flatten() {
            if self.out.len() >= CHUNK_BYTES {
                return Ok(taken);
            }
            taken += 1;
            rest.advance(encoded.len());
            told = !record.fault && self.framing != Framing::Lines { cursors: false };
            if record.fault {
                range.advance(&mut self.cursor, record.sequence);
                self.notice(&Notice::fault(range.source.clone(), range.position(record.sequence), record.data));
                continue;
            }
            range.advance(&mut self.cursor, if rest.is_empty() { range.upto } else { record.sequence });
            let version = match self.version.take().filter(|last| last.version() == record.version) {
                Some(last) => last,
                None => catalog.version(record.version)?,
            };
            self.event(EventRef::new(&range.source, range.incarnation, &version, &record));
            self.version = Some(version);
        }
        rest.clear();
        if !told {
            range.advance(&mut self.cursor, range.upto);
            self.notice(&Notice::Cursor);
        }
        Ok(taken)
    }

    // Writing to a `Vec` cannot fail, so those results are dropped below.
    fn event(&mut self, event: EventRef<'_>) {
        if self.framing == Framing::ServerSent {
            let _ = write!(self.out, "id: {}\ndata: ", self.cursor);
        }
        match self.encoding {
            Encoding::Json => event.write_json_in(self.mode, self.numbers, &mut self.out),
            Encoding::Xml => event.write_xml(&mut self.out),
        }
        if self.framing == (Framing::Lines { cursors: true }) {
            self.out.pop();
            let _ = write!(self.out, r#","cursor":"{}"}}"#, self.cursor);
        }
        self.end_message();
    }

    fn notice(&mut self, notice: &Notice) {
        #[derive(Serialize)]
        struct Told<'a> {
            #[serde(flatten)]
            notice: &'a Notice,
            #[serde(skip_serializing_if = "Option::is_none")]
            message: Option<String>,
            cursor: &'a Cursor,
        }

        notice.advance(&mut self.cursor);
        if self.framing == Framing::ServerSent {
            let _ = write!(self.out, "event: {}\nid: {}\ndata: ", notice.name(), self.cursor);
        }
        let message = (!matches!(notice, Notice::Ready | Notice::Cursor)).then(|| notice.to_string());
        let _ = serde_json::to_writer(&mut self.out, &Told { notice, message, cursor: &self.cursor });
        self.end_message();
    }

    fn end_message(&mut self) {
        self.out.extend_from_slice(if self.framing == Framing::ServerSent { b"\n\n" } else { b"\n" });
    }
}
