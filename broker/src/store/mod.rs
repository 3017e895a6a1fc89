//! The broker's small state, in `redb`. Every change is on disk when its call returns, and every call blocks.

mod changes;
mod commit;
mod file;
mod frozen;

use std::{io, ops::ControlFlow, path::Path, sync::OnceLock};

use redb::{Database, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use serde::de::DeserializeOwned;
use tidings_model::{Refusal, RefusalCode};

pub(crate) use self::changes::Changes;
use self::commit::Commits;
use crate::{health::Health, journal::Journal, metrics::Timings};

/// Values in the order of their keys.
#[derive(Clone, Copy)]
pub(crate) struct Table(pub(crate) &'static str);

pub(crate) struct Store {
    database: Database,
    tally: file::Tally,
    health: Health,
    commits: Commits,
    journal: OnceLock<Journal>,
    pub(crate) syncs: Timings,
}

impl Table {
    fn definition(self) -> TableDefinition<'static, &'static [u8], &'static [u8]> {
        changes::rows(self.0)
    }
}

impl Store {
    pub(crate) fn open(path: &Path, health: Health) -> io::Result<Self> {
        let (database, tally) = file::open(path, &health)?;
        Ok(Self {
            database,
            tally,
            health,
            commits: Commits::default(),
            journal: OnceLock::new(),
            syncs: Timings::default(),
        })
    }

    pub(crate) fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>, Refusal> {
        self.read(|transaction| Ok(transaction.open_table(table.definition())?.get(key)?.map(|row| row.value().into())))
    }

    /// Visits those of `keys` that have a row.
    pub(crate) fn get_each<'a>(
        &self,
        table: Table,
        keys: impl Iterator<Item = &'a [u8]>,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<(), Refusal> {
        self.read(|transaction| {
            let table = transaction.open_table(table.definition())?;
            for key in keys {
                table.get(key)?.inspect(|row| visit(key, row.value()));
            }
            Ok(())
        })
    }

    /// Visits the rows from the key `from` on, for as long as their keys begin with `prefix`.
    pub(crate) fn scan(
        &self,
        table: Table,
        (prefix, from): (&[u8], &[u8]),
        mut visit: impl FnMut(&[u8], &[u8]) -> io::Result<ControlFlow<()>>,
    ) -> Result<(), Refusal> {
        self.read(|transaction| {
            for row in transaction.open_table(table.definition())?.range(from.max(prefix)..)? {
                let (key, value) = row?;
                if !key.value().starts_with(prefix) || visit(key.value(), value.value())?.is_break() {
                    break;
                }
            }
            Ok(())
        })
    }

    /// All of a table of JSON documents by name.
    pub(crate) fn load<T: DeserializeOwned>(&self, table: Table) -> io::Result<Vec<(String, T)>> {
        let mut documents = Vec::new();
        let scanned = self.scan(table, (b"", b""), |name, json| {
            documents.push((String::from_utf8_lossy(name).into_owned(), serde_json::from_slice(json)?));
            Ok(ControlFlow::Continue(()))
        });
        scanned.map(|()| documents).map_err(io::Error::other)
    }

    /// Runs `change` in a transaction. It is for indexes of what the logs hold; other state is [`Self::commit`]ted.
    pub(crate) fn write<T>(
        &self,
        change: impl FnOnce(&WriteTransaction) -> Result<T, redb::Error>,
    ) -> Result<T, Refusal> {
        self.health.check()?;
        let write = || {
            let transaction = self.database.begin_write()?;
            let result = change(&transaction)?;
            self.syncs.time(|| self.tally.commit(transaction))?;
            Ok(result)
        };
        write().map_err(|cause: redb::Error| self.health.fail("its state", cause))
    }

    /// Runs `look` on a snapshot. A table that was never written gives the default.
    pub(crate) fn read<T: Default>(
        &self,
        look: impl FnOnce(&ReadTransaction) -> Result<T, redb::Error>,
    ) -> Result<T, Refusal> {
        match self.database.begin_read().map_err(redb::Error::from).and_then(|transaction| look(&transaction)) {
            Err(redb::Error::TableDoesNotExist(_)) => Ok(T::default()),
            result => result.map_err(unreadable),
        }
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(RefusalCode::Unavailable, format!("the broker cannot read its state: {cause}"))
}

/// The least key after all that begin with `prefix`.
fn successor(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|byte| *byte < u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}
