//! A whole log that is damaged, opened, read and written to.
//!
//! ```text
//! input:   count of appends | how many of them the note has | append* | damage*     a byte each, but for damage
//! damage:  kind | file | place u16 | length | value
//! ```

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    ops::Range,
    path::{Path, PathBuf},
};

use tempfile::TempDir;
use tidings_model::{Incarnation, Mark, Timestamp, Tip};

use super::{
    Batch, Log, end,
    format::{STAMP_BYTES, stamp},
    read::Read,
};

const INCARNATION: Incarnation = Incarnation(7);
const NOTE: &str = "synced";
const BEGINNING: Tip = Tip { sequence: 0, mark: Mark(1), time: Timestamp::EPOCH };

/// The note comes first. A file that is empty is missing.
type Files = Vec<(PathBuf, Vec<u8>)>;

/// A batch, and which bytes of which file it has.
type Placed = (Batch, usize, Range<usize>);

/// Nothing is served but what was written, and no damage to one place costs what was acknowledged at another.
pub fn recovery(input: &[u8]) {
    let [count, noted, rest @ ..] = input else { return };
    let Some((appends, damages)) = rest.split_at_checked(usize::from(count % 8)) else { return };
    let (mut sound, placed, tips) = written(appends);
    let noted = tips[usize::from(*noted) % tips.len()];
    sound[0].1 = stamp(noted, INCARNATION);
    let (mut files, damages) = (sound.clone(), damages.as_chunks::<6>().0);
    damages.iter().take(8).for_each(|how| damage(&mut files, *how));

    // Syncs cost nothing there.
    let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
    for (name, bytes) in files.iter().filter(|(_, bytes)| !bytes.is_empty()) {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let is_intact = |file: usize, bytes: Range<usize>| files[file].1.get(bytes.clone()) == sound[file].1.get(bytes);
    let note = Some(&files[0].1).filter(|note| note.len() as u64 >= STAMP_BYTES && note.iter().any(|byte| *byte != 0));
    let is_note_intact = is_intact(0, 0..STAMP_BYTES as usize);
    let Ok(log) = open(folder.path()) else {
        let is_empty = files[1..].iter().all(|(_, bytes)| bytes.is_empty());
        return assert!(!is_note_intact && files[1..] != sound[1..] && (note.is_some() || is_empty), "it is refused");
    };

    let (tip, mut served) = (log.tip(), read(&log));
    let was_copied = damages.iter().take(8).any(|how| how[0] % 6 == 4);
    assert!(served.iter().all(|bytes| placed.iter().any(|(batch, ..)| encoded(batch) == *bytes)));
    assert!(tips.iter().any(|end| end.sequence == tip.sequence), "it ends within an append");
    assert!(!is_note_intact || tip == noted || tip.sequence > noted.sequence, "it goes back");
    assert!(files != sound || Some(&tip) == tips.last());
    // A sound header in the wrong place can hide what follows it, which is then a gap.
    if note.is_some() && !was_copied {
        for (batch, file, bytes) in placed.iter().filter(|(batch, ..)| batch.after < noted.sequence) {
            assert!(!is_intact(*file, bytes.clone()) || served.contains(&encoded(batch)), "{batch:?} is lost");
        }
    }

    let next = batch(tip.sequence, 1, Mark(u64::MAX), false);
    let active = log.segments.read().last().unwrap().path.clone();
    OpenOptions::new().append(true).open(active).unwrap().write_all(&encoded(&next)).unwrap();
    served.push(encoded(&next));
    let log = open(folder.path()).unwrap();
    assert_eq!((log.tip(), read(&log)), (next.tip, served));
}

/// The files of a log with these appends, its batches, and each tip that it has had.
fn written(appends: &[u8]) -> (Files, Vec<Placed>, Vec<Tip>) {
    let segment = |tip: Tip| (PathBuf::from(format!("{:020}.log", tip.sequence)), stamp(tip, INCARNATION));
    let mut files: Files = vec![(NOTE.into(), Vec::new()), segment(BEGINNING)];
    let (mut placed, mut tips, mut tip) = (Vec::new(), vec![BEGINNING], BEGINNING);
    for (shape, mark) in appends.iter().zip(2..) {
        for later in (0..=shape % 3).rev() {
            let (batch, file) =
                (batch(tip.sequence, 1 + u64::from(shape >> 7), Mark(mark), later > 0), files.len() - 1);
            let bytes = &mut files[file].1;
            batch.encode(bytes);
            tip = batch.tip;
            let place = bytes.len() - batch.bytes()..bytes.len();
            placed.push((batch, file, place));
        }
        tips.push(tip);
        if shape % 4 == 3 {
            files.push(segment(tip));
        }
    }
    (files, placed, tips)
}

fn batch(after: u64, count: u64, mark: Mark, continued: bool) -> Batch {
    let tip = Tip { sequence: after + count, mark, time: Timestamp::from_micros(after as i64 + 1) };
    Batch { after, tip, continued, notes: Default::default(), records: format!("after {after}").into() }
}

fn encoded(batch: &Batch) -> Vec<u8> {
    let mut bytes = Vec::new();
    batch.encode(&mut bytes);
    bytes
}

fn damage(files: &mut Files, [kind, file, low, high, length, value]: [u8; 6]) {
    let (file, length) = (usize::from(file) % files.len(), usize::from(length));
    let bytes = &mut files[file].1;
    let Some(place) = usize::from(u16::from_le_bytes([low, high])).checked_rem(bytes.len()) else { return };
    let stretch = place..bytes.len().min(place + length);
    match kind % 6 {
        0 => bytes[place] ^= 1 << (value % 8),
        1 => bytes[stretch].fill(value),
        2 => bytes.truncate(place),
        3 => bytes.resize(bytes.len() + length, value),
        4 => {
            let (copy, to) = (bytes[stretch].to_vec(), bytes.len() * usize::from(value) / 255);
            drop(bytes.splice(to..bytes.len().min(to + copy.len()), copy));
        }
        _ => bytes.clear(),
    }
}

fn open(folder: &Path) -> io::Result<Log> {
    end::find(folder, &folder.join(NOTE), (&"s".parse().unwrap(), INCARNATION), |_| {}).map(Log::new)
}

/// Every batch that is served. They and the gaps must account for each number once.
fn read(log: &Log) -> Vec<Vec<u8>> {
    let (mut served, mut after, end) = (Vec::new(), 0, log.tip().sequence);
    while after < end {
        let before = after;
        match log.read(after, end).unwrap() {
            Read::Gap { last, .. } => after = last,
            Read::Batches(batches) => {
                for batch in batches {
                    assert_eq!(std::mem::replace(&mut after, batch.tip.sequence), batch.after);
                    served.push(encoded(&batch));
                }
            }
        }
        assert!(before < after && after <= end);
    }
    served
}
