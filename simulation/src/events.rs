//! The simulation's types, events and filters. What a filter selects is worked out here without the product's code.

use std::{ops::Range, sync::LazyLock};

use fastrand::Rng;
use tidings_model::{Attribute, EventId, EventType, Timestamp, record::Record};

pub(crate) const TYPES: [&str; 3] = ["Order", "Rush", "Quote"];

/// A version of a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shape {
    Order,
    /// `a` is no longer whole, so `a >= 4` no longer covers `a > 3`.
    WideOrder,
    /// Its `b` is no number, so filters on that do not fit.
    OddOrder,
    /// A subtype of `Order`.
    Rush,
    Quote,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Event {
    pub id: u64,
    pub shape: Shape,
    /// `a`, in halves.
    pub halves: u32,
    pub b: u32,
    /// It could not be carried, which every subscriber of its type is told.
    pub fault: bool,
    /// It is a fault so long that a few are more than may wait for a subscriber.
    pub bulky: bool,
}

/// A filter.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Condition {
    All,
    Above(u32),
    AtLeast(u32),
    Below(u32),
    Is(u32),
    AboveAndIs(u32, u32),
    /// It fails where `b` is 0.
    Quotient(u32),
}

/// What a subscription makes of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Skip,
    Match,
    Fault,
    Misfit,
}

impl Shape {
    pub(crate) fn version(self) -> &'static EventType {
        static VERSIONS: LazyLock<[EventType; 5]> = LazyLock::new(|| {
            let parse = |name, attributes| EventType::parse(name, attributes, &[]).unwrap();
            let order = parse("Order", "a int, b int");
            let rush = order.subtype("Rush", Attribute::parse_list("c int").unwrap(), Vec::new()).unwrap();
            [
                order,
                parse("Order", "a numeric, b int"),
                parse("Order", "a int, b boolean"),
                rush,
                parse("Quote", "a int, b int"),
            ]
        });
        &VERSIONS[self as usize]
    }

    pub(crate) fn is_a(self, type_name: &str) -> bool {
        match self {
            Self::Quote => type_name == "Quote",
            Self::Rush => type_name != "Quote",
            _ => type_name == "Order",
        }
    }
}

impl Event {
    pub(crate) fn encode(&self, sequence: u64, out: &mut Vec<u8>) {
        let (whole, b) = (self.halves / 2, self.b);
        let data = match self.shape {
            _ if self.bulky => "!".repeat(1 << 20),
            Shape::WideOrder => format!(r#"{{"a":{whole}.{},"b":{b}}}"#, self.halves % 2 * 5),
            Shape::OddOrder => format!(r#"{{"a":{whole},"b":true}}"#),
            Shape::Rush => format!(r#"{{"a":{whole},"b":{b},"c":0}}"#),
            Shape::Order | Shape::Quote => format!(r#"{{"a":{whole},"b":{b}}}"#),
        };
        let (version, id, time) = (self.shape.version().version(), EventId(self.id.into()), Timestamp::EPOCH);
        Record { sequence, fault: self.fault, ..Record::unplaced(version, time, id, data.as_bytes()) }.encode(out);
    }
}

impl Condition {
    /// Drawn from so few that they often cover each other.
    pub(crate) fn random(rng: &mut Rng) -> Self {
        let (a, b) = (rng.u32(1..4), rng.u32(..4));
        match rng.u8(..16) {
            0 => Self::All,
            1..5 => Self::Above(a),
            5..9 => Self::AtLeast(a + 1),
            9 => Self::Below(a),
            10..13 => Self::Is(b),
            13..15 => Self::AboveAndIs(a, b),
            _ => Self::Quotient(a * 3),
        }
    }

    pub(crate) fn text(self) -> Option<String> {
        Some(match self {
            Self::All => return None,
            Self::Above(a) => format!("a > {a}"),
            Self::AtLeast(a) => format!("a >= {a}"),
            Self::Below(a) => format!("a < {a}"),
            Self::Is(b) => format!("b = {b}"),
            Self::AboveAndIs(a, b) => format!("a > {a} AND b = {b}"),
            Self::Quotient(least) => format!("12 / b > {least}"),
        })
    }

    pub(crate) fn judge(self, type_name: &str, event: &Event) -> Verdict {
        let holds = match self {
            _ if !event.shape.is_a(type_name) => false,
            Self::Is(_) | Self::AboveAndIs(..) | Self::Quotient(_) if event.shape == Shape::OddOrder => {
                return Verdict::Misfit;
            }
            _ if event.fault => return Verdict::Fault,
            Self::Quotient(_) if event.b == 0 => return Verdict::Fault,
            Self::All => true,
            Self::Above(a) => event.halves > 2 * a,
            Self::AtLeast(a) => event.halves >= 2 * a,
            Self::Below(a) => event.halves < 2 * a,
            Self::Is(b) => event.b == b,
            Self::AboveAndIs(a, b) => event.halves > 2 * a && event.b == b,
            Self::Quotient(least) => 12 / event.b > least,
        };
        if holds { Verdict::Match } else { Verdict::Skip }
    }

    /// Whether it selects nothing of a source whose `b` is always among these.
    pub(crate) fn contradicts(self, values: &Range<u32>) -> bool {
        matches!(self, Self::Is(b) | Self::AboveAndIs(_, b) if !values.contains(&b))
    }
}
