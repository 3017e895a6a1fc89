//! One conjunction's place in a bucket. It carries two of the constraints that its way there has not settled, so that a
//! search reads buckets straight through and seldom looks a filter up.

use crate::{
    form::Constraint,
    node::{Found, Path, Search},
};

const GATES: usize = 2;
/// The rare subjects with this id or a greater have no gates, which keeps entries small.
const NO_SUBJECT: u16 = u16::MAX;

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub filter: u32,
    /// Where the conjunction starts in the filter's form, above the two flags.
    start_and_flags: u32,
    subjects: [u16; GATES],
    gates: [Gate; GATES],
}

/// Passing the gates proves that the filter is true.
const DECISIVE: u32 = 1;
/// No search finds another entry of this filter.
const ALONE: u32 = 2;

/// The heads from `low` on that a key may have. They wrap around, which expresses `<>`.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
struct Gate {
    low: u64,
    width: u64,
}

impl Entry {
    /// The entry for the bucket at the end of `path`.
    pub fn new(filter: u32, start: u32, path: &Path<'_>) -> Self {
        let form = &path.forms[filter];
        let mut decisive = form.residual().is_none();
        let mut best = [(u8::MAX, NO_SUBJECT, Gate::default()); GATES];
        for constraint in form.constraints(start).filter(|constraint| !path.has_settled(constraint.subject)) {
            let subject = u16::try_from(constraint.subject).unwrap_or(NO_SUBJECT);
            if subject == NO_SUBJECT || constraint.null || constraint.elements || constraint.heads.is_empty() {
                decisive = false;
                continue;
            }
            let (gate, exact) = Gate::of(&constraint);
            // The likeliest to turn an event away come first.
            let rank = match constraint.heads {
                _ if constraint.listed => 0,
                [low, _] if *low > 0 => 1,
                [_] | [_, _] => 2,
                _ => 3,
            };
            let mut candidate = (rank, subject, gate);
            for kept in &mut best {
                if candidate.0 < kept.0 {
                    std::mem::swap(kept, &mut candidate);
                }
            }
            decisive &= exact && candidate.1 == NO_SUBJECT;
        }
        let flags = (u32::from(decisive) * DECISIVE) | (u32::from(form.starts().nth(1).is_none()) * ALONE);
        let (subjects, gates) = (best.map(|(_, subject, _)| subject), best.map(|(.., gate)| gate));
        Self { filter, start_and_flags: start << 2 | flags, subjects, gates }
    }

    pub fn start(&self) -> u32 {
        self.start_and_flags >> 2
    }

    /// Tells it from every other entry of its bucket.
    pub fn id(&self) -> (u32, u32) {
        (self.filter, self.start())
    }

    /// Notes the filter as found, unless a gate shows that this conjunction is not wanted. `sure` is false if a subject
    /// failed on the way here.
    #[inline]
    pub fn test(&self, search: &mut Search<'_, '_>, mut sure: bool) {
        let mut passed = true;
        for (&subject, gate) in self.subjects.iter().zip(&self.gates) {
            if subject != NO_SUBJECT {
                match search.readings.get(subject.into()) {
                    Ok(Some(key)) => passed &= key.head.wrapping_sub(gate.low) <= gate.width,
                    Ok(None) => return,
                    Err(_) => sure = false,
                }
            }
        }
        if passed {
            let (decisive, alone) = (self.start_and_flags & DECISIVE != 0, self.start_and_flags & ALONE != 0);
            search.found.push(Found { filter: self.filter, unsure: !(sure && decisive), alone });
        }
    }
}

impl Gate {
    /// A gate that passes every key for which `constraint` holds, and whether it passes no other.
    fn of(constraint: &Constraint<'_>) -> (Self, bool) {
        let between = |low: u64, high: u64| Self { low, width: high.wrapping_sub(low) };
        let short = || (0..constraint.heads.len()).all(|place| constraint.key(place).1.is_empty());
        match (constraint.listed, constraint.heads) {
            (true, &[only]) if short() => (between(only, only), true),
            (false, &[low]) if short() => (between(low, u64::MAX), true),
            (false, &[low, end]) if short() => (between(low, end - 1), true),
            (false, &[0, end, low]) if short() => (between(low, end - 1), true),
            _ => {
                let (low, high) = constraint.span();
                (between(low.0, high.0), false)
            }
        }
    }
}
