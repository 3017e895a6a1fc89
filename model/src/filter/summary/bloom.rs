//! A Bloom filter of values, sized to the distinct ones. It is stored, so its hash must be the same on every machine and
//! in every release, which no hasher of the standard library promises.

use crate::value::Value;

/// With the probes below, this gives about one false positive in 300.
const BITS_A_VALUE: usize = 12;
const PROBES: u64 = 7;
/// A filter of a few values is given room, so that a long `IN` list does not find one by chance.
const LEAST_BYTES: usize = 32;

/// None for the kinds of value that are seldom looked up by equality.
pub(super) fn hash(value: &Value<'_>) -> Option<u64> {
    let fnv = |bytes: &[u8]| {
        bytes
            .iter()
            .fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
    };
    match value {
        Value::Integer(number) => Some(number.cast_unsigned()),
        Value::Text(text) => Some(fnv(text.as_bytes())),
        Value::Uuid(id) => Some(fnv(&id.to_le_bytes())),
        _ => None,
    }
}

/// Empty if there are no hashes.
pub(super) fn build(mut hashes: Vec<u64>) -> Vec<u8> {
    hashes.sort_unstable();
    hashes.dedup();
    let length = if hashes.is_empty() { 0 } else { (hashes.len() * BITS_A_VALUE).div_ceil(8).max(LEAST_BYTES) };
    let mut bloom = vec![0; length];
    hashes.into_iter().flat_map(|hash| probes(hash, length)).for_each(|(byte, bit)| bloom[byte] |= bit);
    bloom
}

/// An empty filter rules nothing out.
pub(super) fn may_contain(bloom: &[u8], hash: u64) -> bool {
    bloom.is_empty() || probes(hash, bloom.len()).all(|(byte, bit)| bloom[byte] & bit != 0)
}

/// The places of a hash's bits, drawn as SplitMix64 draws its numbers.
fn probes(hash: u64, length: usize) -> impl Iterator<Item = (usize, u8)> {
    (1..=PROBES).map(move |probe| {
        let mixed = hash.wrapping_add(probe.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (((u128::from(mixed) * length as u128) >> 64) as usize, 1 << ((mixed ^ mixed >> 31) & 7))
    })
}
