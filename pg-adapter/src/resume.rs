//! Agrees with the broker on where a source goes on. An event is skipped only if the broker's mark proves that it has
//! that very event; any other disagreement is a fork, and so is one with an earlier home.

use tidings_client::{
    RefusalCode,
    claim::{Begin, Claim, Head, Holder},
};
use tidings_model::Position;

use crate::{
    Error,
    outbox::{Outbox, Place, Source},
};

/// Begins the claim, and gives the source as it then is and the place to go on from; nothing if the source has been
/// renamed since it was claimed.
pub(crate) async fn resume(
    outbox: &Outbox,
    claim: &mut Claim,
    source: Source,
) -> Result<Option<(Source, Place)>, Error> {
    let epoch = outbox.raise_epoch(claim.claimed().epoch).await?;
    if agrees_with_others(outbox, &claim.claimed().others, &source).await? {
        match begin(outbox, claim, &source, epoch).await {
            Err(Error::Broker(error)) if error.code() == Some(RefusalCode::Forked) => {}
            outcome => return Ok(Some((source, outcome?))),
        }
    }
    outbox.fork(source.incarnation).await?;
    let forked = outbox.source().await?;
    if forked.name != source.name {
        return Ok(None);
    }
    tracing::warn!(
        "a broker has events of source {:?} that this database does not, as after a restore or a failover; \
         incarnation {} goes on after event {}, and later events may repeat under their old ids",
        forked.name,
        forked.incarnation,
        forked.begins_after,
    );
    let place = begin(outbox, claim, &forked, epoch).await?;
    Ok(Some((forked, place)))
}

/// Whether this database's history goes on from what the other holders have, as far as they have answered.
async fn agrees_with_others(outbox: &Outbox, others: &[Holder], source: &Source) -> Result<bool, Error> {
    for kept in others.iter().filter_map(|holder| holder.kept.as_ref()) {
        if kept.ended.contains(&source.incarnation) {
            return Ok(false);
        }
        let Head { position, mark } = kept.head;
        if position.incarnation == source.incarnation {
            // A head whose tick has been cleaned away was passed long ago, and leaves nothing to compare.
            let place = outbox.locate(position.sequence).await?;
            if place.sequence <= position.sequence && (place.sequence, place.mark) != (position.sequence, mark) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// Offers the broker the kept place that is nearest to its head. It refuses one that is before its head, or at its head
/// with another mark.
async fn begin(outbox: &Outbox, claim: &mut Claim, source: &Source, epoch: u64) -> Result<Place, Error> {
    let held = claim.claimed().head.map(|head| head.position).filter(|head| head.incarnation == source.incarnation);
    let place = outbox.locate(held.map_or(source.begins_after, |head| head.sequence)).await?;
    let position = Position { incarnation: source.incarnation, sequence: place.sequence };
    let numbered = outbox.locate(Position::MAX_SEQUENCE).await?.sequence;
    let (after, sealed) = (Head { position, mark: place.mark }, outbox.sealed_at(place).await?);
    claim.begin(Begin { after, sealed, parent: source.parent, numbered, epoch }).await?;

    if let Some(head) = held.filter(|head| head.sequence < place.sequence) {
        report_hole(&claim.claimed().others, source, head.sequence, place.sequence);
    }
    Ok(place)
}

/// The broker goes on without the events `(after, upto]`, which is a loss only if no other has them.
fn report_hole(others: &[Holder], source: &Source, after: u64, upto: u64) {
    let mut ranges: Vec<_> = (others.iter().filter_map(|holder| holder.kept.as_ref()))
        .filter(|kept| kept.head.position.incarnation == source.incarnation)
        .map(|kept| (kept.oldest, kept.head.position.sequence))
        .collect();
    ranges.sort_unstable();
    let reached =
        ranges.iter().fold(after, |reached, &(from, to)| if from <= reached { reached.max(to) } else { reached });
    let events = format!("events {} to {upto} of source {:?}", after + 1, source.name);
    if reached >= upto {
        tracing::info!("{events} stay with its earlier homes");
    } else if let Some(Holder { broker, .. }) = others.iter().find(|holder| holder.kept.is_none()) {
        tracing::warn!("{events} may be unavailable until broker {broker} answers");
    } else {
        tracing::error!(
            "the broker lacks {events}, and their grace period in the database is over; subscribers that need them \
             are told of a gap"
        );
    }
}
