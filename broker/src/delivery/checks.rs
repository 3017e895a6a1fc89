//! Whether a subscription's start and filter fit its type.

use tidings_model::{Refusal, Start, Timestamp, filter::Filter};
use tidings_routing::{follower::CLOCK_SKEW, listing::Listing};

use crate::refusal::invalid;

/// A plain filter up to this long is checked on the spot, which is quicker than handing it to another thread.
const INLINE_BYTES: usize = 1 << 10;

/// Checking a filter compiles its regular expressions, and calls its functions of constants.
pub(super) fn may_take_long(filter: &str) -> bool {
    filter.len() > INLINE_BYTES || filter.contains(['~', '('])
}

pub(super) fn check_start(type_name: &str, start: &Start) -> Result<(), Refusal> {
    let now = Timestamp::now();
    match start {
        Start::Cursor(cursor) if !cursor.is_of(type_name) => {
            Err(invalid("this cursor is from a subscription to another type; each subscription needs its own"))
        }
        Start::Time(time) if *time > now.plus(CLOCK_SKEW) => {
            Err(invalid(format!("cannot start from {time}, which is in the future; the broker's time is {now}")))
        }
        _ => Ok(()),
    }
}

/// Whether the type is known. If it is, the filter must fit one of its advertised versions, or with `history` any.
pub(crate) fn check(
    listing: &Listing,
    type_name: &str,
    filter: Option<&Filter>,
    history: bool,
) -> Result<bool, Refusal> {
    let own = || listing.versions.iter().rev().filter(|version| version.name() == type_name);
    let advertised = listing.advertisements.iter().rev();
    let advertised = advertised.filter_map(|advertisement| own().find(|one| one.version() == advertisement.version));
    let mut first_error = None;
    for version in advertised.chain(own().filter(|_| history)) {
        match filter.map_or(Ok(()), |filter| filter.check(version)) {
            Ok(()) => return Ok(true),
            Err(error) => drop(first_error.get_or_insert(error)),
        }
    }
    first_error.map_or(Ok(false), |error| Err(invalid(error)))
}
