//! Builds conditions in three-valued logic, and works out their constant parts.

use crate::{filter::eval::Expression, value::Value};

pub(super) const NULL: Expression = Expression::Constant(Value::Null);

pub(super) fn is_constant_null(expression: &Expression) -> bool {
    matches!(expression, Expression::Constant(Value::Null))
}

pub(super) fn constant_truth(condition: &Expression) -> Option<bool> {
    if let Expression::Constant(Value::Boolean(truth)) = condition { Some(*truth) } else { None }
}

pub(super) fn is_null(value: Expression) -> Expression {
    match value {
        Expression::Constant(value) => Expression::Constant(Value::Boolean(matches!(value, Value::Null))),
        _ => Expression::IsNull(Box::new(value)),
    }
}

pub(super) fn not(condition: Expression) -> Expression {
    match condition {
        Expression::Constant(Value::Boolean(truth)) => Expression::Constant(Value::Boolean(!truth)),
        Expression::Constant(_) => NULL,
        Expression::Not(inner) => *inner,
        _ => Expression::Not(Box::new(condition)),
    }
}

/// A flat `OR` if true is what decides it, or else a flat `AND`, without the constants that make no difference.
pub(super) fn join(decisive: bool, mut terms: Vec<Expression>) -> Expression {
    if terms.iter().any(|term| constant_truth(term) == Some(decisive)) {
        return Expression::Constant(Value::Boolean(decisive));
    }
    terms.retain(|term| constant_truth(term).is_none());
    let nested = |term: &Expression| match (term, decisive) {
        (Expression::Or(inner), true) | (Expression::And(inner), false) => Some(inner.len()),
        _ => None,
    };
    if terms.iter().any(|term| nested(term).is_some()) {
        let flat = Vec::with_capacity(terms.iter().map(|term| nested(term).unwrap_or(1)).sum());
        for term in std::mem::replace(&mut terms, flat) {
            match (term, decisive) {
                (Expression::Or(inner), true) | (Expression::And(inner), false) => terms.extend(inner),
                (term, _) => terms.push(term),
            }
        }
    }
    terms.shrink_to_fit();
    match terms.len() {
        0 => Expression::Constant(Value::Boolean(!decisive)),
        1 => terms.remove(0),
        _ if terms.iter().all(is_constant_null) => NULL,
        _ if decisive => Expression::Or(terms),
        _ => Expression::And(terms),
    }
}
