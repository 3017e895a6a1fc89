//! The store's file, and what keeps damage to it from being served. `redb` checks its pages only when it is opened, and
//! takes a last commit that fails the check for one that a crash cut short.
//!
//! So the checksum of each page is remembered from then on, and every read is held against it. And commits are counted,
//! in the store and in a note beside it. The note is written after the sync, so it can lag but never lead.
//!
//! ```text
//! state.synced:  commits u64 | CRC-32 of that u32      little-endian
//! ```

use std::{
    fmt,
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::Path,
    sync::atomic::{AtomicU64, Ordering},
};

use parking_lot::Mutex;
use redb::{
    BackendError, Database, DatabaseError, ReadableDatabase, ReadableTable, StorageBackend, StorageError,
    TableDefinition, TableError, WriteTransaction,
};

use crate::{
    data_folder::{ADVICE, is_damaged_note, sync_folder},
    health::Health,
};

const CACHE_BYTES: usize = 8 << 20;
const PAGE_BYTES: usize = 4096;
const COMMITS: TableDefinition<(), u64> = TableDefinition::new("commits");

/// Counts the commits.
pub(super) struct Tally {
    commits: AtomicU64,
    note: File,
}

struct CheckedFile {
    file: File,
    /// Of each page that has been read or written whole.
    checksums: Mutex<Vec<Option<u32>>>,
    health: Health,
}

/// Opens the store or makes it. All of it is read and checked.
pub(super) fn open(path: &Path, health: &Health) -> io::Result<(Database, Tally)> {
    let note_path = path.with_extension("synced");
    let note = File::options().write(true).create(true).truncate(false).open(&note_path)?;
    let database = if path.try_exists()? {
        open_checked(path, health)?
    } else {
        if note.metadata()?.len() > 0 {
            note.set_len(0).and_then(|()| note.sync_all())?;
        }
        // A file whose making was cut short could never be opened again.
        let draft = path.with_extension("new");
        File::create(&draft)?;
        let database = open_checked(&draft, health)?;
        fs::rename(&draft, path)?;
        path.parent().map(sync_folder).transpose()?;
        database
    };

    let (commits, bytes) = (stored_commits(&database).map_err(io::Error::other)?, fs::read(&note_path)?);
    let noted = bytes.first_chunk().map(|count| u64::from_le_bytes(*count)).filter(|count| bytes == encode(*count));
    if noted.is_none() && is_damaged_note(&bytes, encode(0).len()) {
        tracing::error!("{} is damaged, so the store is taken as it is found", note_path.display());
        note.write_all_at(&encode(commits), 0)?;
    }
    if noted.is_some_and(|noted| noted > commits) {
        return Err(io::Error::other(format!(
            "it is damaged, and lacks changes that were acknowledged; {ADVICE}. To go on without them, remove {}",
            note_path.display()
        )));
    }
    Ok((database, Tally { commits: commits.into(), note }))
}

impl Tally {
    /// Commits and syncs a transaction.
    pub(super) fn commit(&self, transaction: WriteTransaction) -> Result<(), redb::Error> {
        let commits = self.commits.fetch_add(1, Ordering::Relaxed) + 1;
        transaction.open_table(COMMITS)?.insert((), commits)?;
        transaction.commit()?;
        Ok(self.note.write_all_at(&encode(commits), 0)?)
    }
}

fn open_checked(path: &Path, health: &Health) -> io::Result<Database> {
    let file = File::options().read(true).write(true).open(path)?;
    // A power cut while the file grows or shrinks can leave it any length between, and `redb` takes only whole pages.
    let length = file.metadata()?.len();
    if !length.is_multiple_of(PAGE_BYTES as u64) {
        file.set_len(length.next_multiple_of(PAGE_BYTES as u64))?;
    }
    let file = CheckedFile { file, checksums: Mutex::default(), health: health.clone() };
    let opened =
        Database::builder().set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true).create_with_backend(file);
    let damaged = |how: String| io::Error::other(format!("it is damaged ({how}); {ADVICE}"));
    opened.map_err(|error| match error {
        DatabaseError::Storage(StorageError::Corrupted(how)) => damaged(how),
        DatabaseError::Storage(StorageError::Io(how))
            if matches!(how.kind(), io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof) =>
        {
            damaged(how.to_string())
        }
        other => io::Error::other(other),
    })
}

fn stored_commits(database: &Database) -> Result<u64, redb::Error> {
    match database.begin_read()?.open_table(COMMITS) {
        Err(TableError::TableDoesNotExist(_)) => Ok(0),
        table => Ok(table?.get(())?.map_or(0, |row| row.value())),
    }
}

fn encode(commits: u64) -> Vec<u8> {
    let count = commits.to_le_bytes();
    [&count[..], &crc32fast::hash(&count).to_le_bytes()].concat()
}

impl CheckedFile {
    /// Visits each page that `bytes` at `offset` touch, with its remembered checksum and, if they fill it, theirs.
    fn each_page(&self, offset: u64, bytes: &[u8], mut visit: impl FnMut(&mut Option<u32>, Option<u32>)) {
        let (first, skipped) = (offset as usize / PAGE_BYTES, offset as usize % PAGE_BYTES);
        let (head, rest) = bytes.split_at(bytes.len().min(PAGE_BYTES - skipped));
        for (page, part) in (first..).zip([head].into_iter().chain(rest.chunks(PAGE_BYTES))) {
            let checksum = (part.len() == PAGE_BYTES).then(|| crc32fast::hash(part));
            let mut checksums = self.checksums.lock();
            if checksums.len() <= page {
                checksums.resize(page + 1, None);
            }
            visit(&mut checksums[page], checksum);
        }
    }
}

impl StorageBackend for CheckedFile {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.file.metadata()?.len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.file.read_exact_at(out, offset)?;
        let mut sound = true;
        self.each_page(offset, out, |known, found| {
            sound &= found.is_none_or(|found| *known.get_or_insert(found) == found)
        });
        if sound {
            return Ok(());
        }
        let failure = format!("the broker's state is damaged near byte {offset} of state.redb; {ADVICE}");
        Err(io::Error::other(self.health.stop(failure).detail).into())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.checksums.lock().truncate(len as usize / PAGE_BYTES);
        Ok(self.file.set_len(len)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.file.sync_data()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.each_page(offset, data, |known, written| *known = written);
        Ok(self.file.write_all_at(data, offset)?)
    }
}

impl fmt::Debug for CheckedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.fmt(f)
    }
}
