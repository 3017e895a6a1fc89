//! Taking a backup. Commits pause only while the ends of the logs are noted, and appends never do.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use tidings_model::{Refusal, RefusalCode, Timestamp};
use tokio::{runtime::Handle, sync::mpsc};

use super::{
    Backup,
    format::{ENTRY, MANIFEST, Manifest, SUMMARY, Writer},
};
use crate::{data_folder, journal::Entry, node::Node, refusal::unavailable};

/// A backup ends if its reader takes nothing for this long, since old events stay while it runs.
const SILENCE: Duration = Duration::from_secs(60);
const CHUNK_BYTES: usize = 256 << 10;
/// When this many chunks wait for the reader, the backup waits too.
const WAITING_CHUNKS: usize = 8;

struct Output<'a> {
    node: &'a Node,
    writer: Writer,
    chunks: &'a mpsc::Sender<Result<Bytes, Refusal>>,
}

/// Gives the bytes once the instant is fixed. A backup that fails later lacks its last frame.
pub(crate) async fn take(node: &Arc<Node>) -> Result<impl Stream<Item = Result<Bytes, Refusal>> + use<>, Refusal> {
    let (shared, (chunks, mut waiting)) = (node.clone(), mpsc::channel(WAITING_CHUNKS));
    node.tasks.spawn_blocking(move || {
        let Some(_running) = shared.backups.running.try_lock() else {
            let refusal = Refusal::new(RefusalCode::Conflict, "another backup of this broker is under way");
            return drop(chunks.try_send(Err(refusal)));
        };
        match write(&shared, Output { node: &shared, writer: Writer::default(), chunks: &chunks }) {
            Ok(Backup { events, missing, .. }) => tracing::info!(events, missing, "sent a backup"),
            Err(refusal) => {
                tracing::warn!("a backup is unfinished: {refusal}");
                let _ = chunks.try_send(Err(refusal));
            }
        }
    });
    let first = waiting.recv().await.unwrap_or_else(|| Err(unavailable("the broker is stopping")))?;
    Ok(stream::iter([Ok(first)]).chain(stream::poll_fn(move |context| waiting.poll_recv(context))))
}

fn write(node: &Node, mut output: Output<'_>) -> Result<Backup, Refusal> {
    let _pinned = node.backups.trimming.lock();
    let (name, taken) = (node.folder.name.clone(), Timestamp::now());
    // A view's log must end within the results of its last commit, so no commit may come between these and the rows.
    let (rows, ends) =
        node.disk.store.freeze(|| node.sources.logs().into_iter().map(|log| (log.tip(), log)).collect::<Vec<_>>())?;
    let (folder_format, segment_bytes) = (data_folder::FORMAT, node.disk.segment_bytes);
    output.json(MANIFEST, &Manifest { name: name.clone(), folder_format, segment_bytes })?;
    rows.export(&mut |changes| output.frame(ENTRY, Entry::Changes { serial: 0, changes }.encode()))?;

    let mut backup = Backup { name, taken, events: 0, missing: 0 };
    for (end, log) in ends {
        let mut reached = log.oldest();
        let unreadable = |cause| unavailable(format!("cannot read the log of source {}: {cause}", log.source));
        log.export_upto((None, end), &unreadable, &mut |after, batches| {
            backup.missing += after.sequence.saturating_sub(reached);
            reached = batches.last().map_or(after, |last| last.tip).sequence;
            backup.events += reached - after.sequence;
            output.frame(ENTRY, Entry::Events { log: log.incarnation, after, batches }.encode())
        })?;
    }
    output.json(SUMMARY, &backup).map(|()| backup)
}

impl Output<'_> {
    fn json(&mut self, kind: u8, document: &impl Serialize) -> Result<(), Refusal> {
        self.frame(kind, serde_json::to_vec(document).expect("a document is plain data"))
    }

    fn frame(&mut self, kind: u8, body: Vec<u8>) -> Result<(), Refusal> {
        let (header, body) = (self.writer.header(kind, &body), Bytes::from(body));
        self.send(header)?;
        body.chunks(CHUNK_BYTES).try_for_each(|chunk| self.send(body.slice_ref(chunk)))
    }

    fn send(&self, chunk: Bytes) -> Result<(), Refusal> {
        let sending = self.node.stopping.run_until_cancelled(self.chunks.send_timeout(Ok(chunk), SILENCE));
        let sent = Handle::current().block_on(sending).ok_or_else(|| unavailable("the broker is stopping"))?;
        sent.map_err(|_| unavailable("its reader has gone, or has stopped reading"))
    }
}
