//! Flipping bits in a broker's files. The layout of a log is read here without the product's code.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::checker::Range;
use super::disk::entries;

const BATCH_MAGIC: &[u8] = b"\xffTB\xfe";
const HEADER_BYTES: usize = 52;
const STAMP_BYTES: usize = 48;

/// A batch of a log that has a wrong bit.
pub struct Flip {
    pub range: Range,
    segment: PathBuf,
    offset: usize,
}

/// Damages a batch that is not among the `earlier`, and lies within the `old` length of its segment.
pub fn in_log(data: &Path, old: &HashMap<PathBuf, usize>, earlier: &[Flip], rng: &mut Rng) -> Option<Flip> {
    let mut segments = log_files(data, "log");
    rng.shuffle(&mut segments);
    segments.into_iter().find_map(|segment| {
        let (length, bytes) = (*old.get(&segment)?, fs::read(&segment).ok()?);
        let mut sound = batches(&bytes);
        sound.retain(|(place, ..)| {
            place.end <= length && !earlier.iter().any(|flip| flip.segment == segment && flip.offset == place.start)
        });
        let (place, first, last) = rng.choice(sound)?;
        let end = if rng.usize(..3) == 0 { place.start + HEADER_BYTES } else { place.end };
        flip(&segment, rng.usize(place.start..end), rng.u8(..8))?;
        Some(Flip {
            range: Range { incarnation: incarnation(&segment).into(), first, last },
            segment,
            offset: place.start,
        })
    })
}

pub fn in_summaries(data: &Path, rng: &mut Rng) -> Option<()> {
    let path = rng.choice(log_files(data, "summaries"))?;
    flip(&path, rng.choice(0..fs::metadata(&path).ok()?.len() as usize)?, rng.u8(..8))
}

/// Much of a store is free room, so this flips a few bits: in amounts, or in any bytes that were written.
pub fn in_store(path: &Path, rng: &mut Rng) {
    let bytes = fs::read(path).unwrap();
    let amounts = places_after(&bytes, b"\"amount\":");
    let written: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at] != 0).collect();
    for _ in 0..rng.usize(1..6) {
        match rng.choice(&amounts).filter(|_| rng.bool()) {
            Some(at) => flip(path, *at, 0),
            None => flip(path, written[rng.usize(..written.len())], rng.u8(..8)),
        };
    }
}

/// Damages a small file, or a segment's stamp, of a broker that is down. Gives the file, and its bytes as they were.
pub fn in_note(data: &Path, old: &HashMap<PathBuf, usize>, rng: &mut Rng) -> Option<(PathBuf, Vec<u8>)> {
    let segment = rng.choice(log_files(data, "log").into_iter().filter(|at| old.contains_key(at)).collect::<Vec<_>>());
    let (path, length) = match rng.usize(..4) {
        0 => (segment?, Some(STAMP_BYTES)),
        1 => (segment?.with_file_name("synced"), Some(STAMP_BYTES)),
        2 => (data.join("state.synced"), Some(12)),
        _ => (data.join(rng.choice(["broker.json", "network.json", "journal.json"])?), None),
    };
    let sound = fs::read(&path).ok()?;
    let checked = sound.get(..length.unwrap_or(sound.len()))?;
    flip(&path, rng.choice(0..checked.len())?, rng.u8(..8)).map(|()| (path, sound))
}

/// Whether a broker that `said` this has named the file as damaged.
pub fn is_told(file: &Path, said: &str) -> bool {
    let file = file.to_str().unwrap();
    said.lines().any(|line| line.contains(file) && line.contains("damaged"))
}

/// Where each `text` in `bytes` ends.
pub fn places_after(bytes: &[u8], text: &[u8]) -> Vec<usize> {
    let starts = (0..bytes.len()).filter(|at| bytes[*at] == text[0] && bytes[*at..].starts_with(text));
    starts.map(|at| at + text.len()).collect()
}

/// None if the broker has removed that byte meanwhile.
pub fn flip(path: &Path, offset: usize, bit: u8) -> Option<()> {
    let (file, mut byte) = (File::options().read(true).write(true).open(path).ok()?, [0]);
    file.read_exact_at(&mut byte, offset as u64).ok()?;
    file.write_all_at(&[byte[0] ^ (1 << bit)], offset as u64).ok()
}

pub fn log_files(data: &Path, extension: &str) -> Vec<PathBuf> {
    let files = entries(&data.join("logs")).into_iter().flat_map(|log| entries(&log));
    files.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

pub fn incarnation(segment: &Path) -> &str {
    segment.parent().and_then(Path::file_name).and_then(|name| name.to_str()).unwrap()
}

/// The bytes of each batch, and its first and last sequence number.
fn batches(segment: &[u8]) -> Vec<(std::ops::Range<usize>, u64, u64)> {
    let batch = |start: usize| {
        let header = segment.get(start..start + HEADER_BYTES)?;
        let word = |at: usize| u32::from_le_bytes(*header[at..].first_chunk().unwrap()) as usize;
        let (first, end) =
            (u64::from_le_bytes(*header[4..].first_chunk()?), start + HEADER_BYTES + word(36) + word(40));
        let fits = end == segment.len() || segment.get(end..)?.starts_with(BATCH_MAGIC);
        (fits && word(12) > 0).then(|| (start..end, first, first.saturating_add(word(12) as u64 - 1)))
    };
    places_after(segment, BATCH_MAGIC).into_iter().filter_map(|at| batch(at - BATCH_MAGIC.len())).collect()
}
