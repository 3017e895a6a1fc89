//! The values on one side of a join, as few as answer the same: all for `=`, two for `!=`, and the extreme for the rest.

use std::collections::HashSet;

use super::syntax::{Op, number};

/// What a value takes beside its text: its allocation, and its share of a table that is partly empty.
const VALUE_BYTES: usize = 48;

/// Its members stand to the right of its operator.
#[derive(Debug)]
pub(super) struct Pool {
    op: Op,
    members: HashSet<Box<str>>,
    /// If the operator orders, the number that its one member is.
    extreme: Option<f64>,
    bytes: usize,
}

impl Pool {
    pub(crate) fn new(op: Op) -> Self {
        Self { op, members: HashSet::new(), extreme: None, bytes: size_of::<Self>() }
    }

    /// Whether `value` compares with a member.
    pub(crate) fn answers(&self, value: &str) -> bool {
        match self.op {
            Op::Eq => self.members.contains(value),
            Op::Ne => self.members().any(|member| member != value),
            op => self.extreme.is_some_and(|extreme| op.numbers(number(value), extreme)),
        }
    }

    /// Whether it would answer more with this member.
    pub(crate) fn lacks(&self, value: &str) -> bool {
        let is_beyond =
            |op: Op| !number(value).is_nan() && self.extreme.is_none_or(|extreme| op.numbers(number(value), extreme));
        match self.op {
            Op::Eq => !self.members.contains(value),
            Op::Ne => self.members.len() < 2 && !self.members.contains(value),
            Op::Lt | Op::Le => is_beyond(Op::Gt),
            Op::Gt | Op::Ge => is_beyond(Op::Lt),
        }
    }

    pub(crate) fn add(&mut self, value: &str) {
        if self.lacks(value) {
            if self.op.orders() {
                *self = Self { extreme: Some(number(value)), ..Self::new(self.op) };
            }
            self.bytes += VALUE_BYTES + value.len();
            self.members.insert(value.into());
        }
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = &str> {
        self.members.iter().map(|member| &**member)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}
