//! Operators and functions of text.

use super::Signature;

pub(super) const SIGNATURES: &[Signature] = &[];
