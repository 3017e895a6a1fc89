//! Operators and functions of arrays.

use super::Signature;

pub(super) const SIGNATURES: &[Signature] = &[];
