//! Operators, functions and casts of JSON.

use super::Signature;

pub(super) const SIGNATURES: &[Signature] = &[];
