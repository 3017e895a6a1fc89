//! Agrees with the broker on where a source goes on. An event is skipped only if the broker's mark proves that it has
//! that very event; any other disagreement is a fork.

use tidings_client::{
    RefusalCode,
    claim::{Begin, Claim, Head},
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
    match begin(outbox, claim, &source).await {
        Err(Error::Broker(error)) if error.code() == Some(RefusalCode::Forked) => {}
        outcome => return Ok(Some((source, outcome?))),
    }
    outbox.fork(source.incarnation).await?;
    let forked = outbox.source().await?;
    if forked.name != source.name {
        return Ok(None);
    }
    tracing::warn!(
        "the broker has events of source {:?} that this database does not, as after a restore or a failover; \
         incarnation {} goes on after event {}, and later events may repeat under their old ids",
        forked.name,
        forked.incarnation,
        forked.begins_after,
    );
    let place = begin(outbox, claim, &forked).await?;
    Ok(Some((forked, place)))
}

/// Offers the broker the kept place that is nearest to its head. It refuses one that is before its head, or at its head
/// with another mark.
async fn begin(outbox: &Outbox, claim: &mut Claim, source: &Source) -> Result<Place, Error> {
    let held = claim.head().map(|head| head.position).filter(|head| head.incarnation == source.incarnation);
    let place = outbox.locate(held.map_or(source.begins_after, |head| head.sequence)).await?;
    let position = Position { incarnation: source.incarnation, sequence: place.sequence };
    let numbered = outbox.locate(Position::MAX_SEQUENCE).await?.sequence;
    claim.begin(Begin { after: Head { position, mark: place.mark }, parent: source.parent, numbered }).await?;

    if let Some(head) = held.filter(|head| head.sequence < place.sequence) {
        tracing::error!(
            "the broker lacks events {} to {} of source {:?}, and their grace period in the database is over; \
             subscribers that need them are told of a gap",
            head.sequence + 1,
            place.sequence,
            source.name,
        );
    }
    Ok(place)
}
