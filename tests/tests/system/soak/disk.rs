//! A broker's disk and clock, as `preload.c` gives them: its switches, and what a power cut leaves.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use tidings_tests::Run;

/// A write of this many aligned bytes is whole or absent.
const SECTOR_BYTES: usize = 512;

pub struct Disk {
    folder: PathBuf,
    control: File,
}

/// As in `preload.c`.
#[derive(Clone, Copy)]
pub enum Mode {
    Sound,
    Full,
    FullEvenInPlace,
    SyncsFail,
    SyncsHang,
    SyncsLie,
    FolderSyncsFail,
}

/// What a power cut does to that which was not synced.
#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    Drop,
    /// Any of its sectors survive, and the earlier of a folder's new names.
    Tear,
}

impl Disk {
    /// Makes the folder, and builds the library in it.
    pub fn new(folder: PathBuf) -> Self {
        for part in ["data", "undo"] {
            fs::create_dir_all(folder.join(part)).unwrap();
        }
        let flags = ["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-pthread", "-x", "c", "-", "-ldl", "-o"];
        Run::program("cc").args(&flags).arg(folder.join("preload.so")).stdin(include_str!("preload.c")).run().success();
        let control = File::options().read(true).write(true).create_new(true).open(folder.join("control")).unwrap();
        control.set_len(32).unwrap();
        Self { folder, control }
    }

    pub fn data(&self) -> PathBuf {
        self.folder.join("data")
    }

    /// What puts a `tidings broker` on this disk.
    pub fn environment(&self) -> Vec<(&'static str, PathBuf)> {
        let library = self.folder.join("preload.so");
        vec![("LD_PRELOAD", library), ("SOAK_DISK", self.folder.clone()), ("TIDINGS_DATA", self.data())]
    }

    pub fn set(&self, mode: Mode) {
        self.control.write_all_at(&(mode as i64).to_ne_bytes(), 0).unwrap();
    }

    pub fn set_clock(&self, offset_ms: i64) {
        self.control.write_all_at(&offset_ms.to_ne_bytes(), 8).unwrap();
    }

    /// How many calls have failed or hung so far.
    pub fn hits(&self) -> i64 {
        self.reported(16)
    }

    /// How far off the clock was when the broker last read it.
    pub fn clock_read_ms(&self) -> i64 {
        self.reported(24)
    }

    /// Makes all that was written durable, as the kernel does in time.
    pub fn write_back(&self) {
        let is_records = |path: &PathBuf| !path.file_name().unwrap().to_string_lossy().starts_with("kept-");
        entries(&self.folder.join("undo"))
            .into_iter()
            .filter(is_records)
            .for_each(|path| fs::remove_file(path).unwrap());
    }

    /// Leaves an empty disk. The broker must be dead.
    pub fn replace(&self) {
        fs::remove_dir_all(self.data()).unwrap();
        fs::create_dir(self.data()).unwrap();
        self.write_back();
    }

    /// The broker must be dead.
    pub fn cut_power(&self, loss: Loss, rng: &mut Rng) {
        self.cut_folder(&self.data(), loss, rng);
        self.write_back();
    }

    fn reported(&self, offset: u64) -> i64 {
        let mut bytes = [0; 8];
        self.control.read_exact_at(&mut bytes, offset).unwrap();
        i64::from_ne_bytes(bytes)
    }

    fn cut_folder(&self, folder: &Path, loss: Loss, rng: &mut Rng) {
        let inode = fs::metadata(folder).unwrap().ino();
        let records = self.records(&format!("folder-{inode}"));
        let survive = if loss == Loss::Tear { rng.usize(..=records.len()) } else { 0 };
        // A name may be gone already, since removals are not recorded.
        for (place, _, paths) in records[survive..].iter().rev() {
            let paths = str::from_utf8(paths).unwrap();
            if let Some((to, from)) = paths.split_once('\0') {
                let _ = fs::rename(to, from);
                let _ = fs::rename(self.folder.join(format!("undo/kept-{inode}-{place}")), to);
            } else {
                let _ = fs::remove_file(paths).or_else(|_| fs::remove_dir_all(paths));
            }
        }
        for path in entries(folder) {
            if path.is_dir() { self.cut_folder(&path, loss, rng) } else { self.cut_file(&path, loss, rng) }
        }
    }

    fn cut_file(&self, path: &Path, loss: Loss, rng: &mut Rng) {
        let records = self.records(&format!("file-{}", fs::metadata(path).unwrap().ino()));
        if records.is_empty() {
            return;
        }
        let cached = fs::read(path).unwrap();
        let mut left = cached.clone();
        for (offset, length, old) in records.iter().rev() {
            left.resize(*length, 0);
            if !old.is_empty() {
                left[*offset..][..old.len()].copy_from_slice(old);
            }
        }
        if loss == Loss::Tear {
            let (synced, written) = (left.len(), cached.len());
            left.resize([synced, written, rng.usize(synced.min(written)..=written)][rng.usize(..3)], 0);
            for (old, new) in left.chunks_mut(SECTOR_BYTES).zip(cached.chunks(SECTOR_BYTES)).filter(|_| rng.bool()) {
                let bytes = old.len().min(new.len());
                old[..bytes].copy_from_slice(&new[..bytes]);
            }
        }
        fs::write(path, left).unwrap();
    }

    fn records(&self, name: &str) -> Vec<(usize, usize, Vec<u8>)> {
        let bytes = fs::read(self.folder.join("undo").join(name)).unwrap_or_default();
        let mut rest = bytes.split_at_checked(8).map_or(&[][..], |(length, rest)| &rest[..number(length)]);
        let mut records = Vec::new();
        while !rest.is_empty() {
            let (body, later) = rest[24..].split_at(number(&rest[16..]));
            records.push((number(rest), number(&rest[8..]), body.to_vec()));
            rest = later;
        }
        records
    }
}

/// What a folder holds, in order; nothing if it is missing.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn number(bytes: &[u8]) -> usize {
    i64::from_ne_bytes(*bytes.first_chunk().unwrap()) as usize
}
