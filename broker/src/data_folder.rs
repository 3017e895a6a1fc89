//! The folder that a broker owns. Only one broker has it at a time.
//!
//! ```text
//! lock          held while a broker runs
//! broker.json   the folder's format and the broker's name
//! network.json  the other brokers, if it has met any
//! journal.json  how the folder stands to its journal, if it has had one
//! state.redb    types, sources and idempotency keys
//! state.synced  how many commits that has had
//! logs/         a folder for each incarnation of each source
//! restoring/    only while a backup is being restored
//! ```
//!
//! The last member of each JSON file is `checksum`, the CRC-32 of the bytes before its comma. A file without one is
//! taken as it is.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tidings_model::{Incarnation, SourceName};

use crate::{Error, descriptors::patiently, error::newer_format};

pub(crate) const FORMAT: u32 = 1;
pub(crate) const RESTORING: &str = "restoring";
/// What to do about a damaged file.
pub(crate) const ADVICE: &str = "rebuild the folder from its journal, or restore a backup";
const CHECKSUM_MEMBER: &str = r#","checksum":""#;

pub(crate) struct DataFolder {
    pub(crate) name: SourceName,
    pub(crate) state: PathBuf,
    pub(crate) logs: PathBuf,
    lock: File,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Identity {
    format: u32,
    name: SourceName,
}

impl DataFolder {
    pub(crate) fn open(path: &Path, name: Option<&str>) -> Result<Self, Error> {
        let name: Option<SourceName> = name.map(str::parse).transpose()?;
        let (state, logs, identity_path) = (path.join("state.redb"), path.join("logs"), path.join("broker.json"));
        if path.join(RESTORING).exists() {
            let cause = io::Error::other(
                "a restore into it has not finished; if it was stopped, empty the folder and restore again",
            );
            return Err(Error::at(path)(cause));
        }
        // Events are other people's data.
        DirBuilder::new().recursive(true).mode(0o700).create(&logs).map_err(Error::at(path))?;
        let lock = File::create(path.join("lock")).map_err(Error::at(path))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::Locked(path.into())),
            Err(TryLockError::Error(cause)) => return Err(Error::at(path)(cause)),
        }
        // A broker that was killed may have left names that it had not synced yet.
        [path, &logs].into_iter().try_for_each(sync_folder).map_err(Error::at(path))?;

        let stored: Option<Identity> = read_document(&identity_path, FORMAT).map_err(Error::at(&identity_path))?;
        let name = match name.or_else(|| stored.as_ref().map(|stored| stored.name.clone())) {
            Some(name) => name,
            None => format!("broker-{:06x}", Incarnation::random().0 >> 40).parse()?,
        };
        let identity = Identity { format: FORMAT, name };
        if stored.as_ref() != Some(&identity) {
            write_document(&identity_path, &identity).map_err(Error::at(&identity_path))?;
        }
        if !state.exists() && fs::read_dir(&logs).map_err(Error::at(&logs))?.next().is_some() {
            let cause = io::Error::other("it is missing, and the logs beside it cannot be read without it");
            return Err(Error::at(&state)(cause));
        }
        Ok(Self { name: identity.name, state, logs, lock })
    }
}

impl Drop for DataFolder {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is just starting shares the descriptor.
        let _ = self.lock.unlock();
    }
}

/// Makes the names in `folder` durable.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    patiently(|| File::open(folder))?.sync_all()
}

/// Reads a JSON file whose member `format` must be `known`, if the file is there.
pub(crate) fn read_document<T: DeserializeOwned>(path: &Path, known: u32) -> io::Result<Option<T>> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }

    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        bytes => bytes?,
    };
    if is_damaged(&bytes) {
        return Err(io::Error::other(format!("it is damaged, and fails its checksum; {ADVICE}")));
    }
    match serde_json::from_slice::<Versioned>(&bytes)?.format {
        format if format == known => Ok(Some(serde_json::from_slice(&bytes)?)),
        other => Err(newer_format(other, known)),
    }
}

/// Replaces a JSON file, durably and all at once.
pub(crate) fn write_document(path: &Path, document: &impl Serialize) -> io::Result<()> {
    let (folder, draft) = (path.parent().unwrap_or(path), path.with_extension("new"));
    let mut file = File::create(&draft)?;
    let object = serde_json::to_vec(document)?;
    let members = &object[..object.len() - 1];
    file.write_all(&[members, ending(members).as_bytes()].concat())?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    sync_folder(folder)?;
    // The folder may be new too. Its parent need not be readable.
    let _ = sync_folder(&folder.join(".."));
    Ok(())
}

/// What follows the other members of a JSON file.
fn ending(members: &[u8]) -> String {
    format!("{CHECKSUM_MEMBER}{:08x}\"}}\n", crc32fast::hash(members))
}

/// The checksum's name shows that there is one, and so does its value if the name is what was hit.
fn is_damaged(bytes: &[u8]) -> bool {
    let Some(length) = bytes.len().checked_sub(ending(b"").len()) else { return false };
    let (members, found) = bytes.split_at(length);
    let has_name = found.starts_with(CHECKSUM_MEMBER.as_bytes());
    let has_value = found.ends_with(&ending(members).as_bytes()[CHECKSUM_MEMBER.len()..]);
    has_name != has_value
}

/// Whether a note that does not read has been damaged. A power cut can leave a new one short, or blank.
pub(crate) fn is_damaged_note(bytes: &[u8], whole_bytes: usize) -> bool {
    bytes.len() >= whole_bytes && bytes.iter().any(|byte| *byte != 0)
}
