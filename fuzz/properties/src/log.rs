//! What a broker stores: records, batches and segments here, and the formats that hold those.

#[path = "../../../broker/src/log/end.rs"]
mod end;
#[allow(dead_code)]
#[path = "../../../broker/src/log/format.rs"]
mod format;
#[allow(dead_code)]
#[path = "../../../broker/src/log/read.rs"]
mod read;
mod recovery;
#[path = "../../../broker/src/log/scan.rs"]
mod scan;
#[allow(dead_code)]
#[path = "../../../broker/src/log/segment.rs"]
mod segment;
mod stand_ins;

use bytes::Bytes;
use tidings_model::{
    Incarnation, Timestamp,
    record::{self, Record},
};

pub(crate) use self::format::Batch;
pub use self::recovery::recovery;
use self::{
    format::{BATCH_MAGIC, HEADER_BYTES, STAMP_BYTES},
    scan::Scan,
    stand_ins::{Log, summaries},
};
use crate::{
    backup, filters,
    input::{file, flipped, sealed},
    journal,
};

/// What is read is written as it was, and nothing with a changed bit is read.
pub fn logs(input: &[u8]) {
    match input {
        [b'r', bytes @ ..] => records(bytes),
        [b't', bytes @ ..] => stamp(&sealed(bytes)),
        [b's', bytes @ ..] => segment(&mended(bytes)),
        [b'm', bytes @ ..] => filters::summary(bytes),
        [b'j', bytes @ ..] => journal::messages(bytes),
        [b'e', bytes @ ..] => journal::entries(mended(bytes).into()),
        [b'b', bytes @ ..] => backup::backup(bytes),
        _ => {}
    }
}

fn records(bytes: &[u8]) {
    let read: Vec<_> = record::records(bytes).collect();
    let mut written = Vec::new();
    read.iter().flatten().for_each(|(record, _)| record.encode(&mut written));
    assert!(bytes.starts_with(&written));
    assert_eq!(written == bytes, read.iter().all(Result::is_ok));

    let appended = Timestamp::from_micros(5);
    record::place(&mut written, 1, appended).unwrap();
    let expected =
        read.iter().flatten().zip(1..).map(|((record, _), sequence)| Record { sequence, appended, ..*record });
    assert!(record::records(&written).map(|item| item.unwrap().0).eq(expected));
}

fn stamp(bytes: &[u8]) {
    let Ok(Some(tip)) = format::stamped(bytes, Incarnation(7)) else { return };
    let written = format::stamp(tip, Incarnation(7));
    assert_eq!(written, bytes[..STAMP_BYTES as usize]);
    assert_eq!(format::stamped(&flipped(&written), Incarnation(7)).unwrap(), None);
}

fn segment(bytes: &[u8]) {
    let (found, damaged) = scanned(bytes);
    let mut end = 0;
    for (offset, batch) in &found {
        assert!(*offset >= end, "batches overlap");
        end = offset + batch.bytes();
        assert_eq!([&batch.notes[..], &batch.records].concat(), bytes[offset + HEADER_BYTES..end]);
        assert!(batch.intake_note().is_none_or(|note| note.len() < batch.notes.len()));

        let mut written = Vec::new();
        batch.encode(&mut written);
        let again = Batch::decode(&mut Bytes::from(written.clone())).unwrap();
        assert_eq!((again.after, again.tip, again.continued), (batch.after, batch.tip, batch.continued));
        assert!(Batch::decode(&mut flipped(&written).into()).is_none());
    }
    let sound: usize = found.iter().map(|(_, batch)| batch.bytes()).sum();
    assert_eq!(damaged, sound < bytes.len(), "bytes are passed over only as damage");
}

/// The sound batches of a file with their offsets, and whether it has damage.
fn scanned(bytes: &[u8]) -> (Vec<(usize, Batch)>, bool) {
    let (file, mut found) = (file(bytes), Vec::new());
    let mut scan = Scan::open(file.path(), 0, u64::MAX).unwrap();
    while let Some((offset, header)) = scan.next_header().unwrap() {
        found.extend(scan.batch(offset, &header).unwrap().map(|batch| (offset as usize, batch)));
    }
    (found, scan.damaged)
}

/// Gives each batch its checksums. One that is not zero is left as it is, and so stands for damage.
fn mended(bytes: &[u8]) -> Vec<u8> {
    let mut mended = bytes.to_vec();
    for start in memchr::memmem::rfind_iter(bytes, &BATCH_MAGIC) {
        let Some((header, rest)) = mended[start..].split_first_chunk_mut::<HEADER_BYTES>() else { continue };
        let length = |at: usize| u32::from_le_bytes(*header[at..].first_chunk().unwrap()) as usize;
        if let Some(body) = rest.get(..length(36) + length(40)).filter(|_| header[44..48] == [0; 4]) {
            header[44..48].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
        }
        if header[48..] == [0; 4] {
            let whole = sealed(&header[..48]);
            header.copy_from_slice(&whole);
        }
    }
    mended
}
