//! `LIKE` and regular expressions.

use super::Signature;

pub(super) const SIGNATURES: &[Signature] = &[];
