//! Reasoning about filters without events: whether one covers another, and whether two can both hold.
//!
//! Each question becomes "can this formula be satisfied?", where a formula says which values its subjects may have.
//! Subjects are taken to be independent of each other, which only adds imaginary events. So "no" is always right, and
//! when the search runs out of steps it says "perhaps".
//!
//! The answer is exact for conjunctions of comparisons between attributes and constants, over all values of the
//! attributes' types without regard to a length or precision. `numeric` and `interval` count as dense.

mod formula;
mod prefix;
mod scale;
mod search;
mod set;

use self::formula::{Failure, Formula, Subjects};
use super::BoundFilter;

impl BoundFilter {
    /// Whether it is certain that this filter selects every event that `other` selects, and rejects none on which
    /// `other` fails. Both must be bound to the same version.
    pub fn covers(&self, other: &Self) -> bool {
        let prefixes = prefix::prefixes([&self.0, &other.0]);
        let mut subjects = Subjects::new(&prefixes);
        let mut may_escape = |failure| {
            let inside = subjects.formula(&other.0, true, failure);
            let outside = subjects.formula(&self.0, true, failure).negated();
            (search::may_hold(&Formula::all([inside, outside]), &subjects), subjects.may_fail())
        };
        match may_escape(Failure::Holds) {
            (true, _) => self == other,
            (false, false) => true,
            (false, true) => !may_escape(Failure::DoesNotHold).0 || self == other,
        }
    }

    /// Whether an event may exist that both filters select: `false` is certain. Both must be bound to the same version.
    pub fn overlaps(&self, other: &Self) -> bool {
        let prefixes = prefix::prefixes([&self.0, &other.0]);
        let mut subjects = Subjects::new(&prefixes);
        let both = Formula::all([self, other].map(|filter| subjects.formula(&filter.0, true, Failure::DoesNotHold)));
        search::may_hold(&both, &subjects)
    }
}
