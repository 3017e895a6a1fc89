//! Keys as the tree compares them, borrowed from forms and events.

use std::cmp::Ordering;

use tidings_model::filter::reason::Key;

/// A [`Key`] that is borrowed, and sorts the same.
#[derive(Clone, Copy, Eq)]
pub(crate) struct KeyRef<'a> {
    pub head: u64,
    pub tail: &'a [u8],
}

pub(crate) const LEAST: KeyRef<'static> = short(0);
/// Stands for no end. A key that is greater still must be taken as equal to it.
pub(crate) const GREATEST: KeyRef<'static> = short(u64::MAX);

/// A range with both its ends.
pub(crate) type Span<'a> = (KeyRef<'a>, KeyRef<'a>);

pub(crate) const fn short(head: u64) -> KeyRef<'static> {
    KeyRef { head, tail: &[] }
}

pub(crate) fn borrowed(key: &Key) -> KeyRef<'_> {
    KeyRef { head: key.head, tail: &key.tail }
}

pub(crate) fn owned(KeyRef { head, tail }: KeyRef<'_>) -> Key {
    Key { head, tail: tail.into() }
}

impl Ord for KeyRef<'_> {
    /// Most tails are empty, and a call of `memcmp` is slow even then.
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.head.cmp(&other.head).then_with(|| match (self.tail, other.tail) {
            ([], _) | (_, []) => self.tail.len().cmp(&other.tail.len()),
            (own, others) => own.cmp(others),
        })
    }
}

impl PartialOrd for KeyRef<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for KeyRef<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}
