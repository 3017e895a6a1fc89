//! Putting [`Changes`] on disk. Commits that wait together share one transaction and one sync.
//!
//! With a journal a commit goes there first, because readers see a transaction at once. Its *serial* is then written
//! with it, so that after a crash it is known which of the journal's commits the store lacks.

use std::{collections::VecDeque, time::Duration};

use bytes::Bytes;
use parking_lot::{Condvar, Mutex, MutexGuard};
use redb::{ReadableDatabase, ReadableTable, TableDefinition, TableError, TableHandle};
use tidings_model::Refusal;

use super::{
    Store,
    changes::{Changes, apply, rows},
    frozen::Frozen,
    unreadable,
};
use crate::journal::{Entry, Journal, Ticket};

const SERIAL: TableDefinition<(), u64> = TableDefinition::new("journal_serial");
/// Commits wait while a piece of about this size is read for a snapshot.
pub(super) const PIECE_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Commits {
    /// Held to join the queue.
    entrance: Mutex<()>,
    queue: Mutex<Queue>,
    written: Condvar,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<(Bytes, Option<Ticket>)>,
    /// The last serial given out, and the last on disk.
    last: u64,
    written: u64,
    writing: bool,
}

impl Store {
    pub(crate) fn commit(&self, changes: Changes) -> Result<(), Refusal> {
        self.health.check()?;
        let changes = changes.into_encoded();
        let (serial, ticket) = {
            let (_entrance, mut queue) = (self.commits.entrance.lock(), self.commits.queue.lock());
            queue.last += 1;
            let serial = queue.last;
            let ticket = self.journal().map(|to| to.append(&Entry::Changes { serial, changes: changes.clone() }));
            queue.waiting.push_back((changes, ticket));
            (serial, ticket)
        };
        self.wait_for_journal(ticket)?;

        let mut queue = self.commits.queue.lock();
        while queue.written < serial {
            self.health.check()?;
            if queue.writing {
                self.commits.written.wait(&mut queue);
            } else {
                self.write_group(&mut queue)?;
            }
        }
        Ok(())
    }

    /// From now on, commits and logs write to the journal too.
    pub(crate) fn attach(&self, journal: Journal) -> Result<&Journal, Refusal> {
        let (serial, mut queue) = (self.serial()?, self.commits.queue.lock());
        (queue.last, queue.written) = (serial, serial);
        Ok(self.journal.get_or_init(|| journal))
    }

    pub(crate) fn journal(&self) -> Option<&Journal> {
        self.journal.get()
    }

    pub(crate) fn wait_for_journal(&self, ticket: Option<Ticket>) -> Result<(), Refusal> {
        self.journal().zip(ticket).map_or(Ok(()), |(journal, ticket)| journal.wait(ticket))
    }

    /// That of the last commit that went through a journal.
    pub(crate) fn serial(&self) -> Result<u64, Refusal> {
        self.read(|transaction| Ok(transaction.open_table(SERIAL)?.get(())?.map_or(0, |row| row.value())))
    }

    /// Applies commits from the journal, the last of which has `serial`.
    pub(crate) fn restore(&self, commits: &[Bytes], serial: u64) -> Result<(), Refusal> {
        if commits.is_empty() { Ok(()) } else { self.apply(commits, Some(serial)) }
    }

    /// The names of the tables that commits have made.
    pub(crate) fn tables(&self) -> Result<Vec<String>, Refusal> {
        self.read(|transaction| {
            let mut names = Vec::new();
            for table in transaction.list_tables()? {
                match transaction.open_table(rows(table.name())) {
                    Err(TableError::TableTypeMismatch { .. }) => {}
                    opened => names.push(opened.map(|_| table.name().into())?),
                }
            }
            Ok(names)
        })
    }

    /// Whether nothing was ever committed.
    pub(crate) fn is_empty(&self) -> Result<bool, Refusal> {
        Ok(self.tables()?.is_empty())
    }

    pub(crate) fn clear(&self) -> Result<(), Refusal> {
        self.write(|transaction| {
            for table in transaction.list_tables()?.collect::<Vec<_>>() {
                transaction.delete_table(table)?;
            }
            Ok(())
        })
    }

    /// Gives `send` some rows from the key `from` on, as changes, while no commit is under way. Gives the next key too.
    pub(crate) fn export<T>(
        &self,
        table: &str,
        from: &[u8],
        send: impl FnOnce(Bytes) -> T,
    ) -> Result<(T, Option<Vec<u8>>), Refusal> {
        let (_entrance, mut queue) = (self.commits.entrance.lock(), self.commits.queue.lock());
        while queue.written < queue.last {
            self.health.check()?;
            self.commits.written.wait_for(&mut queue, Duration::from_millis(100));
        }
        let mut piece = Changes::default();
        let next = self.read(|transaction| {
            for row in transaction.open_table(rows(table))?.range(from..)? {
                let (key, value) = row?;
                if piece.encoded().len() >= PIECE_BYTES {
                    return Ok(Some(key.value().to_vec()));
                }
                piece.put_in(table, key.value(), value.value());
            }
            Ok(None)
        });
        let next = next.map_err(|cause| self.health.fail("a snapshot of its state", cause))?;
        Ok((send(piece.into_encoded()), next))
    }

    /// The rows as they are now, and what `look` finds before any further commit takes effect.
    pub(crate) fn freeze<T>(&self, look: impl FnOnce() -> T) -> Result<(Frozen, T), Refusal> {
        let (_entrance, mut queue) = (self.commits.entrance.lock(), self.commits.queue.lock());
        self.commits.written.wait_while(&mut queue, |queue| queue.writing);
        Ok((Frozen(self.database.begin_read().map_err(unreadable)?), look()))
    }

    /// Writes every commit that is ready, of which the caller's is one.
    fn write_group(&self, queue: &mut MutexGuard<'_, Queue>) -> Result<(), Refusal> {
        let journal = self.journal();
        let is_ready = |ticket: Option<Ticket>| journal.zip(ticket).is_none_or(|(to, ticket)| to.is_stored(ticket));
        let count = queue.waiting.partition_point(|(_, ticket)| is_ready(*ticket));
        let (commits, tickets): (Vec<_>, Vec<_>) = queue.waiting.drain(..count).unzip();
        let serial = queue.written + count as u64;
        queue.writing = true;
        let outcome = MutexGuard::unlocked(queue, || self.apply(&commits, journal.map(|_| serial)));
        queue.writing = false;
        self.commits.written.notify_all();
        outcome?;
        queue.written = serial;
        if let Some(journal) = journal {
            tickets.into_iter().flatten().for_each(|ticket| journal.done(ticket));
        }
        Ok(())
    }

    fn apply(&self, commits: &[Bytes], serial: Option<u64>) -> Result<(), Refusal> {
        self.write(|transaction| {
            commits.iter().try_for_each(|commit| apply(transaction, commit))?;
            if let Some(serial) = serial {
                transaction.open_table(SERIAL)?.insert((), serial)?;
            }
            Ok(())
        })
    }
}
