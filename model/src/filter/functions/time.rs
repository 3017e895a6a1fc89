//! Operators, functions and casts of dates, times and intervals.

use super::Signature;

pub(super) const SIGNATURES: &[Signature] = &[];
