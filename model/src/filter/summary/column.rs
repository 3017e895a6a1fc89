//! One attribute's part of a summary: whether it has nulls, its least and greatest value, and a Bloom filter.

use std::{cmp::Ordering, mem::discriminant};

use bytes::{Buf, BufMut};

use super::bloom;
use crate::{types::SqlType, value::Value};

const NULLS: u8 = 1;
const VALUES: u8 = 2;
/// Its type is not looked into, or a value could not be read.
const UNKNOWN: u8 = 4;
/// A least or greatest value with more JSON than this is not kept.
const BOUND_BYTES: usize = 256;

/// A column being gathered.
pub(super) struct Tally<'a> {
    sql_type: SqlType,
    flags: u8,
    /// The least and the greatest, each with its JSON.
    bounds: Option<[(Value<'a>, &'a str); 2]>,
    hashes: Vec<u64>,
}

pub(super) struct Column<'a> {
    flags: u8,
    bounds: Option<[Value<'a>; 2]>,
    bloom: &'a [u8],
}

impl<'a> Tally<'a> {
    pub(super) fn new(sql_type: SqlType) -> Self {
        let flags = if sql_type.array || sql_type.scalar.is_any_json() { UNKNOWN } else { 0 };
        Self { sql_type, flags, bounds: None, hashes: Vec::new() }
    }

    pub(super) fn add(&mut self, json: Option<&'a str>) {
        if self.flags & UNKNOWN == 0 {
            self.flags |= json.and_then(|json| self.try_add(json)).unwrap_or(UNKNOWN);
        }
    }

    /// Gives the flag that the value sets.
    fn try_add(&mut self, json: &'a str) -> Option<u8> {
        let value = Value::from_json(self.sql_type.scalar, json).ok()?;
        if matches!(value, Value::Null) {
            return Some(NULLS);
        }
        self.hashes.extend(bloom::hash(&value));
        let [least, greatest] = self.bounds.get_or_insert_with(|| [(value.clone(), json), (value.clone(), json)]);
        if value.compare(&greatest.0)?.is_gt() {
            *greatest = (value, json);
        } else if value.compare(&least.0)?.is_lt() {
            *least = (value, json);
        }
        Some(VALUES)
    }

    pub(super) fn write(self, out: &mut Vec<u8>) {
        let bounds = self.bounds.map(|bounds| bounds.map(|(_, json)| json.as_bytes()));
        let [least, greatest] =
            bounds.filter(|bounds| bounds.iter().all(|json| json.len() <= BOUND_BYTES)).unwrap_or_default();
        out.put_u8(self.flags);
        for part in [least, greatest, &bloom::build(self.hashes)] {
            out.put_u32_le(part.len() as u32);
            out.put_slice(part);
        }
    }
}

impl<'a> Column<'a> {
    pub(super) fn between(least: Value<'a>, greatest: Value<'a>) -> Self {
        Self { flags: VALUES, bounds: Some([least, greatest]), bloom: &[] }
    }

    pub(super) fn read(bytes: &mut &'a [u8], sql_type: SqlType) -> Option<Self> {
        let flags = bytes.try_get_u8().ok()?;
        let mut part = || {
            let length = bytes.try_get_u32_le().ok()?;
            bytes.split_off(..length as usize)
        };
        let (least, greatest, bloom) = (part()?, part()?, part()?);
        let bound = |json: &'a [u8]| {
            Value::from_json(sql_type.scalar, str::from_utf8(json).ok().filter(|json| !json.is_empty())?).ok()
        };
        Some(Self { flags, bounds: bound(least).zip(bound(greatest)).map(Into::into), bloom })
    }

    pub(super) fn is_known(&self) -> bool {
        self.flags & UNKNOWN == 0
    }

    pub(super) fn has_nulls(&self) -> bool {
        self.flags & NULLS != 0
    }

    pub(super) fn has_values(&self) -> bool {
        self.flags & VALUES != 0
    }

    /// Whether a value may stand to `constant` in an order that is `wanted`.
    pub(super) fn may_order(&self, constant: &Value<'_>, wanted: impl Fn(Ordering) -> bool) -> bool {
        if !self.has_values() || matches!(constant, Value::Null) {
            return false;
        }
        let orders =
            self.bounds.as_ref().and_then(|[least, greatest]| least.compare(constant).zip(greatest.compare(constant)));
        let (least, greatest) = orders.unwrap_or((Ordering::Less, Ordering::Greater));
        least.is_lt() && wanted(Ordering::Less)
            || greatest.is_gt() && wanted(Ordering::Greater)
            || least.is_le() && greatest.is_ge() && wanted(Ordering::Equal) && self.may_contain(constant)
    }

    pub(super) fn may_equal_any(&self, sorted: &[Value<'_>]) -> bool {
        let within = self.bounds.as_ref().map_or(sorted, |[least, greatest]| {
            let from = &sorted[sorted.partition_point(|item| item.compare(least) == Some(Ordering::Less))..];
            &from[..from.partition_point(|item| item.compare(greatest) != Some(Ordering::Greater))]
        });
        within.iter().any(|item| self.may_order(item, Ordering::is_eq))
    }

    pub(super) fn may_differ_from_all(&self, items: &[Value<'_>]) -> bool {
        self.has_values() && items.iter().all(|item| self.may_order(item, Ordering::is_ne))
    }

    fn may_contain(&self, constant: &Value<'_>) -> bool {
        // A constant of another kind may equal a value and yet hash differently. Only texts lack bounds and have hashes.
        let alike = match &self.bounds {
            Some([least, _]) => discriminant(least) == discriminant(constant),
            None => matches!(constant, Value::Text(_)),
        };
        !alike || bloom::hash(constant).is_none_or(|hash| bloom::may_contain(self.bloom, hash))
    }
}
