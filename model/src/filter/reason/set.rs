//! Sets of keys, which may also hold NULL.

use std::cmp::Ordering;

use super::Key;

/// Either a list of keys or a union of ranges.
#[derive(Clone, Debug, Default)]
pub struct KeySet {
    /// Whether it holds NULL.
    pub null: bool,
    /// Whether `keys` are its members. Otherwise they are the places at which ranges begin and end, in turn. A range
    /// holds its beginning and not its end, and the last may have no end.
    pub listed: bool,
    /// In rising order.
    pub keys: Vec<Key>,
}

impl KeySet {
    pub(super) fn of(mut keys: Vec<Key>) -> Self {
        keys.sort_unstable();
        keys.dedup();
        Self { null: false, listed: true, keys }
    }

    pub(super) fn range(start: Key, end: Option<Key>) -> Self {
        Self { null: false, listed: false, keys: [start].into_iter().chain(end).collect() }
    }

    /// The values that stand in an order to `key` for which `holds` is true.
    pub(super) fn around(key: Key, holds: impl Fn(Ordering) -> bool) -> Self {
        let [less, equal, greater] = [Ordering::Less, Ordering::Equal, Ordering::Greater].map(holds);
        let unlike_the_less = match (equal != less, greater != less) {
            (false, false) => Self::default(),
            (true, false) => Self::of(vec![key]),
            (true, true) => Self::range(key, None),
            (false, true) => Self::range(key.next(), None),
        };
        if less { unlike_the_less.others() } else { unlike_the_less }
    }

    /// The values that it lacks, without NULL.
    pub(super) fn others(self) -> Self {
        let mut keys = vec![Key::default()];
        let mut cut = |key: Key| {
            if keys.pop_if(|last| *last == key).is_none() {
                keys.push(key);
            }
        };
        for key in self.keys {
            let end = self.listed.then(|| key.next());
            cut(key);
            end.into_iter().for_each(&mut cut);
        }
        Self { null: false, listed: false, keys }
    }

    pub(super) fn intersection(&self, other: &Self) -> Self {
        let keys = match (self.listed, other.listed) {
            (true, _) => self.keys.iter().filter(|key| other.contains(key)).cloned().collect(),
            (false, true) => return other.intersection(self),
            (false, false) => {
                let mut places: Vec<_> = self.keys.iter().chain(&other.keys).collect();
                places.sort();
                let mut inside = false;
                places.retain(|key| {
                    let was_inside = std::mem::replace(&mut inside, self.contains(key) && other.contains(key));
                    was_inside != inside
                });
                places.into_iter().cloned().collect()
            }
        };
        Self { null: self.null && other.null, listed: self.listed || other.listed, keys }
    }

    fn contains(&self, key: &Key) -> bool {
        if self.listed {
            return self.keys.binary_search(key).is_ok();
        }
        self.keys.partition_point(|place| place <= key) % 2 == 1
    }
}
