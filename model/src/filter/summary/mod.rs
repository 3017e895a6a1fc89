//! What is known of a run of events without reading them, and whether a filter can want any of them.
//!
//! A filter *wants* an event that it selects or fails on. The answer errs only towards yes.
//!
//! ```text
//! summary:  format u8 | earliest time i64 | latest time i64 | column*
//! column:   flags u8 | least | greatest | Bloom filter        each of the three: length u32 | bytes
//! ```
//!
//! Numbers are little-endian. The least and greatest values are the JSON of their events, or empty if it is too long.

mod bloom;
mod column;

use bytes::{Buf, BufMut};

use self::column::{Column, Tally};
use super::{
    BoundFilter,
    eval::{Envelope, Expression},
    syntax::Comparison,
};
use crate::{
    EventRef, EventType, Timestamp,
    value::{Value, timestamp_of},
};

/// It changes with the layout, and with the order or the hash of any value.
const FORMAT: u8 = 1;

/// Gathers the summary of some events of one version of a type.
pub struct Summariser<'a> {
    columns: Vec<Tally<'a>>,
    times: (i64, i64),
}

/// A summary, read from the bytes that a [`Summariser`] gave.
pub struct Summary<'a> {
    columns: Vec<Column<'a>>,
    time: Column<'a>,
}

impl<'a> Summariser<'a> {
    /// For events of this version.
    pub fn new(event_type: &EventType) -> Self {
        let columns = event_type.attributes().iter().map(|attribute| Tally::new(attribute.sql_type)).collect();
        Self { columns, times: (i64::MAX, i64::MIN) }
    }

    /// Takes in an event of that version.
    pub fn add(&mut self, event: &EventRef<'a>) {
        let (time, mut values) = (event.time.as_micros(), event.values().fuse());
        self.times = (self.times.0.min(time), self.times.1.max(time));
        self.columns.iter_mut().for_each(|column| column.add(values.next()));
    }

    /// The summary, as bytes that may be stored.
    pub fn finish(self) -> Vec<u8> {
        let mut bytes = vec![FORMAT];
        bytes.put_i64_le(self.times.0);
        bytes.put_i64_le(self.times.1);
        self.columns.into_iter().for_each(|column| column.write(&mut bytes));
        bytes
    }
}

impl<'a> Summary<'a> {
    /// Reads a summary of events of this version. None if it is malformed or in another format.
    pub fn read(mut bytes: &'a [u8], event_type: &EventType) -> Option<Self> {
        bytes.try_get_u8().ok().filter(|format| *format == FORMAT)?;
        let mut time = || Some(Value::Timestamp(timestamp_of(Timestamp::from_micros(bytes.try_get_i64_le().ok()?))));
        let time = Column::between(time()?, time()?);
        let columns = event_type.attributes().iter().map(|attribute| Column::read(&mut bytes, attribute.sql_type));
        Some(Self { columns: columns.collect::<Option<_>>()?, time })
    }

    /// False only if `filter`, bound to the same version, selects none of the events and fails on none.
    pub fn may_interest(&self, filter: &BoundFilter) -> bool {
        self.may_be(&filter.0, true)
    }

    /// Whether `condition` may be `truth`, or fail, for one of the events.
    fn may_be(&self, condition: &Expression, truth: bool) -> bool {
        let known = match condition {
            Expression::Constant(Value::Null) => Some(false),
            Expression::Constant(Value::Boolean(constant)) => Some(*constant == truth),
            Expression::Not(inner) => Some(self.may_be(inner, !truth)),
            Expression::And(terms) | Expression::Or(terms) => {
                let mut terms = terms.iter().map(|term| self.may_be(term, truth));
                let needs_all = matches!(condition, Expression::And(_)) == truth;
                Some(if needs_all { terms.all(|may| may) } else { terms.any(|may| may) })
            }
            Expression::Compare(comparison, sides) => self.may_compare(*comparison, sides, truth),
            Expression::In { value, sorted, has_null, .. } if !sorted.is_empty() => {
                self.column(value).map(|column| match truth {
                    true => column.may_equal_any(sorted),
                    false => !has_null && column.may_differ_from_all(sorted),
                })
            }
            Expression::IsNull(value) => {
                self.column(value).map(|column| if truth { column.has_nulls() } else { column.has_values() })
            }
            other => self.column(other).map(|column| column.may_order(&Value::Boolean(truth), |order| order.is_eq())),
        };
        known.unwrap_or(true)
    }

    fn may_compare(&self, comparison: Comparison, sides: &[Expression; 2], truth: bool) -> Option<bool> {
        Some(match sides {
            [Expression::Constant(Value::Null), Expression::Constant(_)]
            | [Expression::Constant(_), Expression::Constant(Value::Null)] => false,
            [value, Expression::Constant(constant)] => {
                self.column(value)?.may_order(constant, |order| comparison.holds(order) == truth)
            }
            [Expression::Constant(constant), value] => {
                self.column(value)?.may_order(constant, |order| comparison.holds(order.reverse()) == truth)
            }
            _ => return None,
        })
    }

    /// The column that `value` merely reads, if reading it never fails.
    fn column(&self, value: &Expression) -> Option<&Column<'a>> {
        match value {
            Expression::Attribute(place, ..) => self.columns.get(*place).filter(|column| column.is_known()),
            Expression::Envelope(Envelope::Time) => Some(&self.time),
            _ => None,
        }
    }
}
