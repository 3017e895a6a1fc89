//! The forms that choose among values: `CASE`, `COALESCE`, `NULLIF`, `GREATEST` and `LEAST`.

use std::cmp::Ordering;

use super::{Binder, NULL, Term, constant_truth, is_constant_null};
use crate::{
    filter::{
        eval::Expression,
        resolve,
        syntax::{Comparison, Refusal, Span, Syntax},
        typing::{TEXT, Type},
    },
    types::Scalar,
};

impl<'a> Binder<'a> {
    pub(super) fn case(&mut self, has_subject: bool, parts: &[Syntax], span: Span) -> Result<Term<'a>, Refusal> {
        let mut subject = if has_subject { Some(self.term(&parts[0])?) } else { None };
        if let Some(subject) = subject.as_mut().filter(|subject| subject.of == Type::Unknown && !subject.absent) {
            subject.of = TEXT;
        }
        let (deferred, mut settled) = (self.defers_errors, false);
        let (mut conditions, mut results, mut unreachable) = (Vec::new(), Vec::new(), Vec::new());
        // The last chunk is the result of ELSE alone.
        for chunk in parts[has_subject.into()..].chunks(2) {
            self.defers_errors = deferred || settled;
            if let [when, _] = chunk {
                let condition = self.when(subject.as_ref(), when)?;
                let truth = constant_truth(&condition);
                self.defers_errors |= truth == Some(false) || is_constant_null(&condition);
                settled |= truth == Some(true);
                conditions.push(condition);
            }
            results.push(self.term(&chunk[chunk.len() - 1])?);
            unreachable.push(self.defers_errors);
        }
        // The result of ELSE has the first say in the type.
        results.rotate_right(1);
        let (of, label) = Self::common_type(&results, "CASE")?;
        results.rotate_left(1);

        let (mut branches, mut otherwise, mut conditions) = (Vec::new(), None, conditions.into_iter());
        for (result, unreachable) in results.into_iter().zip(unreachable) {
            self.defers_errors = unreachable;
            let result = self.coerce(result, of)?;
            match conditions.next() {
                _ if otherwise.is_some() => {}
                Some(condition @ Expression::Constant(_)) if constant_truth(&condition) != Some(true) => {}
                None | Some(Expression::Constant(_)) => otherwise = Some(result),
                Some(condition) => branches.push([condition, result]),
            }
        }
        self.defers_errors = deferred;
        let otherwise = otherwise.unwrap_or(NULL);
        let expression = if branches.is_empty() { otherwise } else { Expression::Case(branches, Box::new(otherwise)) };
        Ok(chosen(expression, of, label, span))
    }

    fn when(&mut self, subject: Option<&Term<'a>>, when: &Syntax) -> Result<Expression, Refusal> {
        let Some(subject) = subject else { return self.condition(when) };
        let (subject, value) = (self.copy(subject)?, self.term(when)?);
        self.compare(Comparison::Equal, subject, value)
    }

    pub(super) fn coalesce(&mut self, parts: &[Syntax], span: Span) -> Result<Term<'a>, Refusal> {
        let is_last = |item: &Expression| matches!(item, Expression::Constant(_)) && !is_constant_null(item);
        let (deferred, mut terms) = (self.defers_errors, Vec::new());
        for part in parts {
            let term = self.term(part)?;
            self.defers_errors |= is_last(&term.expression);
            terms.push(term);
        }
        self.defers_errors = deferred;
        let (of, label) = Self::common_type(&terms, "COALESCE")?;
        let mut list = Vec::new();
        for term in terms {
            let item = self.coerce(term, of)?;
            if list.last().is_some_and(is_last) || is_constant_null(&item) {
                continue;
            }
            self.defers_errors |= is_last(&item);
            list.push(item);
        }
        self.defers_errors = deferred;
        let expression = if list.len() > 1 { Expression::Coalesce(list) } else { list.pop().unwrap_or(NULL) };
        Ok(chosen(expression, of, label, span))
    }

    /// The result has the type that `=` takes on its left.
    pub(super) fn null_if(&mut self, value: &Syntax, other: &Syntax, span: Span) -> Result<Term<'a>, Refusal> {
        let (value, other) = (self.term(value)?, self.term(other)?);
        if value.absent || other.absent {
            return Ok(Term { absent: value.of == Type::Unknown, ..value });
        }
        let of = resolve::comparison(value.of, other.of).map_or(value.of, |[left, _]| left);
        let (label, copy) = (value.label.max(other.label), self.copy(&value)?);
        let (equal, value) = (self.compare(Comparison::Equal, copy, other)?, self.coerce(value, of)?);
        let expression = match equal {
            _ if constant_truth(&equal) == Some(true) => NULL,
            Expression::Constant(_) => value,
            _ => Expression::Case(vec![[equal, NULL]], Box::new(value)),
        };
        Ok(chosen(expression, of, label, span))
    }

    pub(super) fn extreme(&mut self, order: Ordering, parts: &[Syntax], span: Span) -> Result<Term<'a>, Refusal> {
        let (name, terms) = (if order.is_gt() { "GREATEST" } else { "LEAST" }, self.terms(parts)?);
        let (of, label) = Self::common_type(&terms, name)?;
        if matches!(of.scalar(), Some(Scalar::Enum | Scalar::Json | Scalar::Char(_))) {
            return Err(Refusal::unsupported(span, &format!("{name} of type {of}")).hint("cast the values to text"));
        }
        let list = self.coerce_all(terms, of)?;
        Ok(chosen(self.fold(Expression::Extreme(order, list), span)?, of, label, span))
    }
}

fn chosen(expression: Expression, of: Type, label: &str, span: Span) -> Term<'_> {
    Term { label, absent: of == Type::Unknown, ..Term::new(expression, of, span) }
}
