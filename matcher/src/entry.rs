//! One conjunction's place in a bucket. It carries two of the constraints that its way there has not settled, so that a
//! search reads buckets straight through and seldom looks a filter up. Nor does dividing entries by ranges.

use crate::{
    form::Constraint,
    key::{GREATEST, LEAST, Span, short},
    node::{Found, Path, Search},
};

const GATES: usize = 2;
/// The rare subjects with this id or a greater have no gates, which keeps entries small.
const NO_SUBJECT: u16 = u16::MAX;

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub filter: u32,
    /// Where the conjunction starts in the filter's form, above the flags.
    start_and_flags: u32,
    subjects: [u16; GATES],
    gates: [Gate; GATES],
}

/// Passing the gates proves that the filter is true.
const DECISIVE: u32 = 1;
/// No search finds another entry of this filter.
const ALONE: u32 = 2;
/// The constraints that are not settled are all ranges, and the gates say all of them.
const PLAIN: u32 = 4;
const FLAG_BITS: u32 = 3;

/// The heads from `low` on that a key may have. They wrap around, which expresses `<>`.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Gate {
    low: u64,
    width: u64,
}

impl Entry {
    /// The entry for the bucket at the end of `path`.
    pub(crate) fn new(filter: u32, start: u32, path: &Path<'_>) -> Self {
        let form = &path.forms[filter];
        let (mut complete, mut lists) = (true, false);
        let mut best = [(u8::MAX, NO_SUBJECT, Gate::OPEN); GATES];
        for constraint in form.constraints(start).filter(|constraint| !path.has_settled(constraint.subject)) {
            let subject = u16::try_from(constraint.subject).unwrap_or(NO_SUBJECT);
            if subject == NO_SUBJECT || constraint.null || constraint.elements || constraint.heads.is_empty() {
                complete = false;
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
            complete &= exact && candidate.1 == NO_SUBJECT;
            lists |= constraint.listed;
        }
        let flags = (u32::from(complete && form.residual().is_none()) * DECISIVE)
            | (u32::from(form.starts().nth(1).is_none()) * ALONE)
            | (u32::from(complete && !lists) * PLAIN);
        let (subjects, gates) = (best.map(|(_, subject, _)| subject), best.map(|(.., gate)| gate));
        Self { filter, start_and_flags: start << FLAG_BITS | flags, subjects, gates }
    }

    pub(crate) fn start(&self) -> u32 {
        self.start_and_flags >> FLAG_BITS
    }

    /// Tells it from every other entry of its bucket.
    pub(crate) fn id(&self) -> (u32, u32) {
        (self.filter, self.start())
    }

    /// The subjects of its ranges that have an end, if the gates say all that is not settled.
    pub(crate) fn plain_ranges(&self) -> Option<[Option<u32>; GATES]> {
        let subject =
            |place: usize| (self.gates[place].span() != (LEAST, GREATEST)).then(|| self.subjects[place].into());
        (self.start_and_flags & PLAIN != 0).then(|| std::array::from_fn(subject))
    }

    /// A range that holds every key of `subject` for which the conjunction holds.
    #[inline]
    pub(crate) fn span<'a>(&self, subject: u32, path: &Path<'a>) -> Span<'a> {
        match self.subjects.iter().position(|&own| u32::from(own) == subject) {
            Some(place) if self.start_and_flags & PLAIN != 0 => self.gates[place].span(),
            _ => path.constraint(self, subject).span(),
        }
    }
}

/// Notes the filter of each entry as found, unless a gate shows that its conjunction is not wanted. `sure` is false if
/// a subject failed on the way here.
pub(crate) fn test(mut bucket: &[Entry], search: &mut Search<'_, '_>, sure: bool) {
    // Neighbours mostly have the same subjects, which are then read once.
    while let Some(&Entry { subjects, .. }) = bucket.first() {
        let (mut heads, mut null, mut sure) = ([None; GATES], false, sure);
        for (head, subject) in heads.iter_mut().zip(subjects).filter(|&(_, subject)| subject != NO_SUBJECT) {
            match search.readings.get(subject.into()) {
                Ok(Some(key)) => *head = Some(key.head),
                Ok(None) => null = true,
                Err(_) => sure = false,
            }
        }
        // A bit for each entry: a branch on each would be mispredicted, and would hold up the loads behind it.
        let (mut passed, mut count) = (0_u64, 0);
        for entry in bucket.iter().take(u64::BITS as usize).take_while(|entry| entry.subjects == subjects) {
            let gates = entry.gates.iter().zip(heads);
            let passes = gates.fold(!null, |all, (gate, head)| all & head.is_none_or(|head| gate.passes(head)));
            passed |= u64::from(passes) << count;
            count += 1;
        }
        while passed != 0 {
            let Entry { filter, start_and_flags: flags, .. } = bucket[passed.trailing_zeros() as usize];
            search.found.push(Found { filter, unsure: !sure || flags & DECISIVE == 0, alone: flags & ALONE != 0 });
            passed &= passed - 1;
        }
        bucket = &bucket[count..];
    }
}

impl Gate {
    const OPEN: Self = Self { low: 0, width: u64::MAX };

    fn passes(self, head: u64) -> bool {
        head.wrapping_sub(self.low) <= self.width
    }

    fn span(self) -> Span<'static> {
        match self.low.checked_add(self.width) {
            Some(high) => (short(self.low), short(high.saturating_add(1))),
            None => (LEAST, GREATEST),
        }
    }

    /// A gate that passes every key for which `constraint` holds, and whether it passes no other.
    fn of(constraint: &Constraint<'_>) -> (Self, bool) {
        let between = |low: u64, high: u64| Self { low, width: high.wrapping_sub(low) };
        let short = || (0..constraint.heads.len()).all(|place| constraint.key(place).tail.is_empty());
        match (constraint.listed, constraint.heads) {
            (true, &[only]) if short() => (between(only, only), true),
            (false, &[low]) if short() => (between(low, u64::MAX), true),
            (false, &[low, end]) if short() => (between(low, end - 1), true),
            (false, &[0, end, low]) if short() => (between(low, end - 1), true),
            _ => {
                let (low, high) = constraint.span();
                (between(low.head, high.head), false)
            }
        }
    }
}
