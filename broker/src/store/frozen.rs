//! The store's committed rows as they were at one instant, however long they take to read.

use bytes::Bytes;
use redb::{ReadTransaction, ReadableTable, TableError, TableHandle};
use tidings_model::Refusal;

use super::{Changes, changes::rows, commit::PIECE_BYTES, unreadable};

/// While it lives, the store's file cannot reuse the room of these rows.
pub(crate) struct Frozen(pub(super) ReadTransaction);

impl Frozen {
    /// Gives `send` every row, as pieces of changes. Indexes of what the logs hold are left out.
    pub(crate) fn export(self, send: &mut dyn FnMut(Bytes) -> Result<(), Refusal>) -> Result<(), Refusal> {
        let mut piece = Changes::default();
        for handle in self.0.list_tables().map_err(unreadable)? {
            let table = match self.0.open_table(rows(handle.name())) {
                Err(TableError::TableTypeMismatch { .. }) => continue,
                table => table.map_err(unreadable)?,
            };
            for row in table.iter().map_err(unreadable)? {
                let (key, value) = row.map_err(unreadable)?;
                piece.put_in(handle.name(), key.value(), value.value());
                if piece.encoded().len() >= PIECE_BYTES {
                    send(std::mem::take(&mut piece).into_encoded())?;
                }
            }
        }
        send(piece.into_encoded())
    }
}
