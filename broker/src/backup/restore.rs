//! Checking a backup, and making a data folder of it. Both block.
//!
//! The folder is built inside itself, in `restoring`, and moved up once the whole backup has proved sound. No broker
//! starts on a folder that still has that.

use std::{
    fs::{self, DirBuilder},
    io::{self, Read},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use bytes::Bytes;

use super::{
    Backup,
    format::{ENTRY, MANIFEST, Manifest, Reader, SUMMARY, document},
};
use crate::{
    Error,
    data_folder::{DataFolder, FORMAT, RESTORING, sync_folder},
    error::newer_format,
    health::Health,
    journal::Replay,
    log::Disk,
    store::Store,
};

/// Reads a backup to its end, and refuses it unless it is whole and sound. It blocks.
pub fn check_backup(input: &mut dyn Read) -> Result<Backup, Error> {
    entries(open(input)?.0, &mut |_| Ok(()))
}

/// Makes the data folder `data` from a backup. The folder must be missing or empty, and is empty after a failure. It blocks.
pub fn restore_backup(input: &mut dyn Read, data: &Path) -> Result<Backup, Error> {
    let (reader, manifest) = open(input)?;
    let draft = data.join(RESTORING);
    DirBuilder::new().recursive(true).mode(0o700).create(data).map_err(Error::at(data))?;
    // A file system of its own has this from the start.
    if fs::read_dir(data).map_err(Error::at(data))?.flatten().any(|entry| entry.file_name() != "lost+found") {
        return Err(Error::NotEmpty(data.into()));
    }
    DirBuilder::new().mode(0o700).create(&draft).map_err(Error::at(&draft))?;
    let backup = build(reader, &manifest, &draft).inspect_err(|_| drop(fs::remove_dir_all(&draft)))?;
    move_up(&draft, data).map(|()| backup).map_err(Error::at(data))
}

fn open(input: &mut dyn Read) -> Result<(Reader<'_>, Manifest), Error> {
    let mut reader = Reader::open(input)?;
    match document::<Manifest>(MANIFEST, reader.frame()?)? {
        manifest if manifest.folder_format == FORMAT => Ok((reader, manifest)),
        manifest => Err(Error::Backup(newer_format(manifest.folder_format, FORMAT))),
    }
}

fn entries(mut reader: Reader<'_>, take: &mut dyn FnMut(Bytes) -> Result<(), Error>) -> Result<Backup, Error> {
    loop {
        match reader.frame()? {
            (ENTRY, entry) => take(entry)?,
            last => return document(SUMMARY, last).and_then(|backup| reader.end().map(|()| backup)),
        }
    }
}

fn build(reader: Reader<'_>, manifest: &Manifest, path: &Path) -> Result<Backup, Error> {
    let (folder, health) = (DataFolder::open(path, Some(&*manifest.name))?, Health::default());
    let store = Store::open(&folder.state, health.clone()).map_err(Error::at(&folder.state))?;
    let disk = Disk::new(folder.logs.clone(), store, health, manifest.segment_bytes);
    let failed = |cause: Box<dyn std::error::Error + Send + Sync>| Error::at(path)(io::Error::other(cause));
    let mut replay = Replay::rebuild(&folder, &disk).map_err(failed)?;
    let backup = entries(reader, &mut |entry| replay.apply(entry).map_err(failed))?;
    replay.finish().map_err(failed)?;
    Ok(backup)
}

fn move_up(draft: &Path, data: &Path) -> io::Result<()> {
    for entry in fs::read_dir(draft)?.collect::<io::Result<Vec<_>>>()? {
        fs::rename(entry.path(), data.join(entry.file_name()))?;
    }
    sync_folder(data)?;
    fs::remove_dir(draft)?;
    sync_folder(data)
}
