//! Sets of keys, which may also hold NULL.

use std::cmp::Ordering;

use smallvec::{SmallVec, smallvec};

use super::Key;

/// Any one comparison fits without allocating.
pub(super) type Keys = SmallVec<[Key; 3]>;

/// Either a list of keys or a union of ranges.
#[derive(Clone, Debug, Default)]
pub struct KeySet {
    /// Whether it holds NULL.
    pub null: bool,
    /// Whether `keys` are its members. Otherwise they are the places at which ranges begin and end, in turn. A range
    /// holds its beginning and not its end, and the last may have no end.
    pub listed: bool,
    /// In rising order.
    pub keys: Keys,
}

impl KeySet {
    pub(super) fn of(mut keys: Keys) -> Self {
        keys.sort_unstable();
        keys.dedup();
        Self { null: false, listed: true, keys }
    }

    pub(super) fn one(key: Key) -> Self {
        Self { null: false, listed: true, keys: smallvec![key] }
    }

    pub(super) fn range(start: Key, end: Option<Key>) -> Self {
        Self { null: false, listed: false, keys: [start].into_iter().chain(end).collect() }
    }

    /// The values that stand in an order to `key` for which `holds` is true.
    pub(super) fn around(key: Key, holds: impl Fn(Ordering) -> bool) -> Self {
        let [less, equal, greater] = [Ordering::Less, Ordering::Equal, Ordering::Greater].map(holds);
        let mut keys = Keys::new();
        let after = (greater != equal).then(|| key.next());
        match (less, equal, greater) {
            (false, true, false) => return Self::one(key),
            (false, false, false) => return Self::default(),
            // No value is less than the least key, so a range from there may be empty.
            (true, false, _) if key == Key::default() => {}
            (true, false, _) => keys.extend([Key::default(), key]),
            (true, true, _) => keys.push(Key::default()),
            (false, true, _) => keys.push(key),
            (false, false, true) => {}
        }
        keys.extend(after);
        Self { null: false, listed: false, keys }
    }

    /// The values that it lacks, without NULL.
    pub(super) fn others(self) -> Self {
        let mut keys = Keys::from_iter([Key::default()]);
        let mut cut = |key: Key| {
            if keys.last() == Some(&key) {
                keys.pop();
            } else {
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
                let mut places: SmallVec<[_; 8]> = self.keys.iter().chain(&other.keys).collect();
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
