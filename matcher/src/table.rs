//! A hash table that never moves many items at once: when large, it is many tables that each grow on their own.

use hashbrown::HashTable;

const SHARDS: usize = 256;
/// It is one table until it has this many items, and again once it has an eighth as many.
const SHARD_AT: usize = if cfg!(test) { 64 } else { 8192 };

/// The caller hashes. Items are kept with their hashes, so that moving them reads nothing else.
pub(crate) struct Table<T> {
    shards: Vec<HashTable<(u32, T)>>,
    len: usize,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { shards: vec![HashTable::new()], len: 0 }
    }
}

impl<T> Table<T> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.shards.iter().flatten().map(|(_, item)| item)
    }

    pub(crate) fn get(&self, hash: u32, is: impl Fn(&T) -> bool) -> Option<&T> {
        let found = self.shards[self.shard(hash)].find(spread(hash), |(own, item)| *own == hash && is(item));
        found.map(|(_, item)| item)
    }

    pub(crate) fn get_mut(&mut self, hash: u32, is: impl Fn(&T) -> bool) -> Option<&mut T> {
        let shard = self.shard(hash);
        self.shards[shard].find_mut(spread(hash), |(own, item)| *own == hash && is(item)).map(|(_, item)| item)
    }

    /// Adds an item that it does not have.
    pub(crate) fn insert(&mut self, hash: u32, item: T) {
        self.place(hash, item);
        self.len += 1;
        if self.len >= SHARD_AT && self.shards.len() == 1 {
            self.reshard(SHARDS);
        }
    }

    pub(crate) fn remove(&mut self, hash: u32, is: impl Fn(&T) -> bool) {
        let shard = self.shard(hash);
        let shard = &mut self.shards[shard];
        let Ok(found) = shard.find_entry(spread(hash), |(own, item)| *own == hash && is(item)) else { return };
        found.remove();
        if shard.len() < shard.capacity() / 4 {
            shard.shrink_to(2 * shard.len(), |(hash, _)| spread(*hash));
        }
        self.len -= 1;
        if self.len <= SHARD_AT / 8 && self.shards.len() > 1 {
            self.reshard(1);
        }
    }

    fn shard(&self, hash: u32) -> usize {
        (hash >> 24) as usize & (self.shards.len() - 1)
    }

    fn place(&mut self, hash: u32, item: T) {
        let shard = self.shard(hash);
        self.shards[shard].insert_unique(spread(hash), (hash, item), |(hash, _)| spread(*hash));
    }

    fn reshard(&mut self, count: usize) {
        let old = std::mem::replace(&mut self.shards, (0..count).map(|_| HashTable::new()).collect());
        old.into_iter().flatten().for_each(|(hash, item)| self.place(hash, item));
    }
}

/// `hashbrown` reads both ends of a 64-bit hash.
fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
