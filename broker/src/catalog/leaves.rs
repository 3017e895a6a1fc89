//! An ordered map whose copies share what they have in common.
//!
//! An entry is copied, compared and searched for differences at each change. With plain maps, every new source of a type
//! would cost as much as all its earlier ones.

use std::{collections::BTreeMap, sync::Arc};

/// A leaf with more than this divides.
const MAX_LEAF: usize = 256;

/// Equal maps may compare as different, unless one is an unchanged copy of the other.
#[derive(Clone, PartialEq)]
pub(crate) struct Leaves<K: Eq, V: Eq>(
    /// In order, and none is empty. An `Arc` of what is `Eq` is compared by its address first.
    Vec<Arc<BTreeMap<K, V>>>,
);

impl<K: Eq, V: Eq> Default for Leaves<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: Clone + Ord, V: Clone + Eq> Leaves<K, V> {
    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        self.0.get(self.place(key))?.get(key)
    }

    pub(crate) fn contains_key(&self, key: &K) -> bool {
        self.get(key).is_some()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.0.iter().flat_map(|leaf| leaf.iter())
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &K> {
        self.iter().map(|(key, _)| key)
    }

    /// What it has that `old` lacks, or has with another value.
    pub(super) fn changes<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = (&'a K, &'a V)> {
        let is_shared = |leaf: &Arc<BTreeMap<K, V>>| {
            leaf.keys().next().and_then(|first| old.0.get(old.place(first))).is_some_and(|own| Arc::ptr_eq(own, leaf))
        };
        let touched = self.0.iter().filter(move |leaf| !is_shared(leaf)).flat_map(|leaf| leaf.iter());
        touched.filter(|(key, value)| old.get(key) != Some(value))
    }

    pub(super) fn insert(&mut self, key: K, value: V) {
        let place = self.place(&key);
        if self.0.is_empty() {
            self.0.push(Arc::default());
        }
        let leaf = Arc::make_mut(&mut self.0[place]);
        leaf.insert(key, value);
        if leaf.len() > MAX_LEAF
            && let Some(middle) = leaf.keys().nth(MAX_LEAF / 2).cloned()
        {
            let upper = leaf.split_off(&middle);
            self.0.insert(place + 1, Arc::new(upper));
        }
    }

    /// The leaf where a key belongs.
    fn place(&self, key: &K) -> usize {
        self.0.partition_point(|leaf| leaf.keys().next().is_some_and(|first| first <= key)).saturating_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map_and_leaves_its_copies_alone() {
        let (mut leaves, mut plain) = (Leaves::default(), BTreeMap::new());
        for n in 0..3000_u32 {
            let (key, value, old) = ((n + 5) * 7919 % 1201, n / 2000, leaves.clone());
            let earlier = plain.insert(key, value);
            leaves.insert(key, value);
            assert_eq!((old.get(&key), leaves.get(&key)), (earlier.as_ref(), Some(&value)));
            let changed = (earlier != Some(value)).then_some((&key, &value));
            assert!(leaves.changes(&old).eq(changed), "{n}");
            assert_eq!(leaves == old, changed.is_none());
        }
        assert!(leaves.0.len() > 4 && leaves.iter().eq(&plain));
    }
}
