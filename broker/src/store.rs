//! The broker's small state, in `redb`. Every change is on disk when its call returns, and every call blocks.

use std::{io, path::Path};

use redb::{Database, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use serde::{Serialize, de::DeserializeOwned};
use tidings_model::{Refusal, RefusalCode};

use crate::health::Health;

const CACHE_BYTES: usize = 8 << 20;

/// JSON documents by name.
pub(crate) type Documents = TableDefinition<'static, &'static str, &'static [u8]>;

pub(crate) struct Store {
    database: Database,
    health: Health,
}

impl Store {
    pub(crate) fn open(path: &Path, health: Health) -> io::Result<Self> {
        let database = Database::builder().set_cache_size(CACHE_BYTES).create(path).map_err(io::Error::other)?;
        Ok(Self { database, health })
    }

    /// Runs `change` in a transaction.
    pub(crate) fn write<T>(
        &self,
        change: impl FnOnce(&WriteTransaction) -> Result<T, redb::Error>,
    ) -> Result<T, Refusal> {
        self.health.check()?;
        let write = || {
            let transaction = self.database.begin_write()?;
            let result = change(&transaction)?;
            transaction.commit()?;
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
            result => result.map_err(|cause| {
                Refusal::new(RefusalCode::Unavailable, format!("the broker cannot read its state: {cause}"))
            }),
        }
    }

    /// All the documents of `table`.
    pub(crate) fn load<T: DeserializeOwned>(&self, table: Documents) -> io::Result<Vec<(String, T)>> {
        let documents = self.read(|transaction| {
            let table = transaction.open_table(table)?;
            let parse = |(name, json): (redb::AccessGuard<&str>, redb::AccessGuard<&[u8]>)| {
                Ok((name.value().to_owned(), serde_json::from_slice(json.value()).map_err(io::Error::other)?))
            };
            table.iter()?.map(|row| parse(row?)).collect()
        });
        documents.map_err(io::Error::other)
    }
}

/// Writes one document, as part of [`Store::write`].
pub(crate) fn put(
    transaction: &WriteTransaction,
    table: Documents,
    name: &str,
    document: &impl Serialize,
) -> Result<(), redb::Error> {
    let json = serde_json::to_vec(document).map_err(io::Error::other)?;
    transaction.open_table(table)?.insert(name, json.as_slice())?;
    Ok(())
}
