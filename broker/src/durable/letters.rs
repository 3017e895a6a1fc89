//! Listing a subscription's dead letters, sending them again and discarding them.

use std::{
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
};

use bytes::Bytes;
use tidings_model::{
    EventRef, Refusal,
    durable::{Choice, Reply},
    record::Record,
};
use tidings_routing::select;

use super::{
    keeper::Keeper,
    kept::Kept,
    stored::{Letter, Rows},
};

/// No more is read or changed in one turn, so that workers are not kept waiting.
const PAGE_LETTERS: usize = 10_000;
const PAGE_BYTES: usize = 4 << 20;

/// The letters after the number `after`.
pub(super) async fn page(keeper: &Keeper, after: Option<u64>, limit: u32) -> Result<(Reply, Bytes), Refusal> {
    let first = after.map_or(0, |after| after.saturating_add(1));
    let answer = |kept: &mut Kept, (page, more): (Vec<Letter>, bool)| {
        let records = Bytes::from(page.iter().map(|letter| &letter.record[..]).collect::<Vec<_>>().concat());
        let versions =
            select::versions(&records, |version| kept.node.catalog.version(version))?.into_values().collect();
        let next = page.last().filter(|_| more).map(|last| last.number);
        Ok((Reply::DeadLetters { letters: page.into_iter().map(|one| one.letter).collect(), versions, next }, records))
    };
    with_rows(keeper, move |rows| read(rows, first, limit as usize), answer).await?
}

/// Removes letters, and with `revive` makes their events pending. One that has no event can only be discarded.
pub(super) async fn take(keeper: &Keeper, choice: Choice, revive: bool) -> Result<u64, Refusal> {
    let ids = Arc::new(choice.into_ids());
    // An event that dies again meanwhile is not taken twice.
    let end = keeper.run(|kept| kept.rows.lock().next_letter()).await?;
    let (mut count, mut first) = (0, Some(0));
    while let Some(from) = first {
        let ids = ids.clone();
        let remove = move |rows: &mut Rows| {
            let (mut page, more) = read(rows, from, PAGE_LETTERS)?;
            let next = page.last().map(|last| last.number + 1).filter(|next| more && *next < end);
            page.retain(|one| one.number < end && !(revive && one.record.is_empty()));
            page.retain(|one| (*ids).as_ref().is_none_or(|ids| ids.contains(&one.letter.id)));
            page.iter().for_each(|letter| rows.remove_letter(letter));
            Ok((page, next))
        };
        let finish = move |kept: &mut Kept, (page, next): (Vec<Letter>, _)| {
            kept.dirty = true;
            if !revive && !page.is_empty() {
                kept.remember(|past| {
                    let standing = page.iter().filter(|one| !past.is_superseded(one.letter.time));
                    let positions: Vec<_> = standing.map(|one| one.letter.position).collect();
                    past.discard(positions);
                });
            }
            for Letter { letter, record: encoded, .. } in page.iter().filter(|_| revive) {
                let (record, _) = Record::decode(encoded).expect("the store has checksums");
                let version = kept.node.catalog.version(record.version).expect("a letter's version is stored with it");
                let event = EventRef::new(&letter.source, letter.position.incarnation, &version, &record);
                kept.queue.revive(letter.source.clone(), &event, encoded.clone());
            }
            (page.len() as u64, next)
        };
        let (taken, next) = with_rows(keeper, remove, finish).await?;
        (count, first) = (count + taken, next);
    }
    Ok(count)
}

/// A page of letters, and whether there are more.
fn read(rows: &Rows, first: u64, limit: usize) -> Result<(Vec<Letter>, bool), Refusal> {
    let (mut page, mut bytes, mut more) = (Vec::new(), 0, false);
    rows.letters(first, |letter| {
        more = page.len() == limit || bytes >= PAGE_BYTES;
        if more {
            return Break(());
        }
        bytes += letter.record.len() + letter.letter.reason.len();
        page.push(letter);
        Continue(())
    })?;
    Ok((page, more))
}

/// Runs `work` where it may block and then `finish` in the task, in one turn.
async fn with_rows<W: Send + 'static, T: Send + 'static>(
    keeper: &Keeper,
    work: impl FnOnce(&mut Rows) -> Result<W, Refusal> + Send + 'static,
    finish: impl FnOnce(&mut Kept, W) -> T + Send + 'static,
) -> Result<T, Refusal> {
    let job = |kept: &mut Kept, answer| {
        kept.errand = Some(Box::new(|rows| {
            let worked = work(rows)?;
            Ok(Box::new(|kept| {
                let result = finish(kept, worked);
                kept.answer(answer, result);
            }))
        }));
    };
    keeper.ask(job).await
}
