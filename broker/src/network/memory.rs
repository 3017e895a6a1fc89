//! `network.json`: the members that this broker knew last, so that it finds them again without being told, and
//! their values in the directory, so that it still knows the sources of those that are down. A broker that has never
//! met another has no such file.

use std::{
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use tidings_routing::overlay::Kept;

use crate::{
    Error,
    data_folder::{read_document, write_document},
};

const FORMAT: u32 = 1;
/// Any one of them is enough to find the rest.
pub(super) const MAX_MEMBERS: usize = 16;

pub(super) struct Memory {
    path: PathBuf,
    /// As it was at the start.
    loaded: Stored,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    format: u32,
    run: u64,
    members: Vec<String>,
    directory: Vec<Kept>,
}

impl Memory {
    pub(super) fn load(folder: &Path) -> Result<Self, Error> {
        let path = folder.join("network.json");
        let loaded = read_document(&path, FORMAT).map_err(Error::at(&path))?.unwrap_or_default();
        Ok(Self { path, loaded })
    }

    /// The time in microseconds, unless the clock has gone back since the last run.
    pub(super) fn next_run(&self) -> u64 {
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO);
        (time.as_micros() as u64).max(self.loaded.run.saturating_add(1))
    }

    /// The URLs of the last run's members.
    pub(super) fn members(&self) -> &[String] {
        &self.loaded.members
    }

    pub(super) fn directory(&self) -> &[Kept] {
        &self.loaded.directory
    }

    /// It blocks.
    pub(super) fn store(&self, run: u64, members: Vec<String>, directory: Vec<Kept>) -> io::Result<()> {
        write_document(&self.path, &Stored { format: FORMAT, run, members, directory })
    }
}
