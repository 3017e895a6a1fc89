//! Gives a term another type: where a cast is written, and where its place calls for one.

use super::{BYTES_PER_STEP, Binder, NULL, Term, is_constant_null};
use crate::{
    filter::{
        convert::{self, Conversion},
        eval::Expression,
        functions, resolve,
        syntax::{Form, Refusal, Span, Syntax},
        typing::{Category, INT, JSONB, TEXT, TEXT_ARRAY, Type},
    },
    types::{Scalar, SqlType},
    value::Value,
};

impl<'a> Binder<'a> {
    pub(super) fn written_cast(&mut self, value: &Syntax, target: SqlType, span: Span) -> Result<Term<'a>, Refusal> {
        let of = Type::of(target);
        let mut term = match (&value.form, of) {
            (Form::Array, Type::ArrayOf(element)) => self.array(&value.parts, Some(element), value.span)?,
            _ => self.term(value)?,
        };
        // The fields of an interval type say what a bare number counts.
        if let (Form::Text(text), Scalar::Interval(..), false) = (&value.form, target.scalar, target.array) {
            term = Term::constant(literal(text, Type::Of(target.scalar), value.span)?, of, span);
        }
        let mut expression = self.coerce(term, of)?;
        if of.scalar() != Some(target.scalar) {
            let fit = Conversion::Fit(target.scalar);
            expression = self.convert(expression, if target.array { fit.for_each() } else { fit }, span)?;
        }
        Ok(Term::new(expression, of, span))
    }

    /// Casts `term` to `target`. The caller knows whether that may happen without being written.
    pub(super) fn coerce(&mut self, term: Term<'a>, target: Type) -> Result<Expression, Refusal> {
        term.check_readable()?;
        let conversion = match (&term.expression, term.of, target) {
            (_, own, _) if own == target => return Ok(term.expression),
            (_, Type::Unknown, TEXT | Type::AnyPrinted) => return Ok(term.expression),
            (Expression::Constant(Value::Text(text)), Type::Unknown, _) => {
                let value = literal(text, target, term.span)?;
                return self.spend(value.size() / BYTES_PER_STEP).map(|()| Expression::Constant(value));
            }
            (_, own, Type::AnyPrinted) => Conversion::Print(own),
            (_, own, _) => Conversion::between(own, target).ok_or_else(|| {
                let cast = format!("a cast from {} to {target}", term.type_name());
                match functions::cast(own, target) {
                    Some(_) => Refusal::unsupported(term.span, &cast),
                    None => Refusal::at(term.span, format!("there is no such thing as {cast}")),
                }
            })?,
        };
        self.convert(term.expression, conversion, term.span)
    }

    pub(super) fn convert(
        &mut self,
        value: Expression,
        conversion: Conversion,
        span: Span,
    ) -> Result<Expression, Refusal> {
        match conversion {
            Conversion::Keep => Ok(value),
            _ => self.fold(Expression::Convert(Box::new(conversion), Box::new(value)), span),
        }
    }

    /// `ARRAY[…]`. A cast that is written after it gives the type of its elements.
    pub(super) fn array(&mut self, parts: &[Syntax], element: Option<Scalar>, span: Span) -> Result<Term<'a>, Refusal> {
        let mut items = Vec::with_capacity(parts.len());
        for part in parts {
            items.push(match part.form {
                Form::Array if element.is_some() => self.array(&part.parts, element, part.span)?,
                _ => self.term(part)?,
            });
        }
        let stacked = items.iter().any(|item| item.of.is_array());
        let (of, label) = match element {
            Some(element) => (Type::of(SqlType { scalar: element, array: stacked }), ""),
            None if items.is_empty() => {
                return Err(Refusal::at(span, "an empty array needs a type").hint("write it like ARRAY[]::int[]"));
            }
            None => Self::common_type(&items, "ARRAY")?,
        };
        if of == Type::Unknown {
            return self.untyped_array(items, span);
        }
        let items = self.coerce_all(items, of)?;
        let array = self.fold(if stacked { Expression::Stack(items) } else { Expression::Array(items) }, span)?;
        Ok(Term { label, ..Term::new(array, Type::ArrayOf(of.scalar().unwrap_or(Scalar::Text)), span) })
    }

    /// An array of absent attributes and quoted text has no type yet, so it becomes quoted text itself.
    fn untyped_array(&mut self, items: Vec<Term<'a>>, span: Span) -> Result<Term<'a>, Refusal> {
        let array = Expression::Array(self.coerce_all(items, TEXT)?);
        let array = self.fold(array, span)?;
        Ok(Term {
            absent: true,
            ..Term::new(self.convert(array, Conversion::Print(TEXT_ARRAY), span)?, Type::Unknown, span)
        })
    }

    pub(super) fn subscript(&mut self, parts: &[Syntax], span: Span) -> Result<Term<'a>, Refusal> {
        let (value, places) = (self.term(&parts[0])?, self.terms(&parts[1..])?);
        value.check_readable()?;
        let fits = |place: &&Term<'_>| match place.of {
            Type::Unknown => true,
            own if value.of == JSONB => resolve::is_implicit(own, INT) || resolve::is_implicit(own, TEXT),
            own => own.category() == Category::Number,
        };
        match (value.of, places.iter().find(|place| !fits(place))) {
            _ if value.absent => Ok(value),
            (JSONB | Type::ArrayOf(_), Some(place)) => {
                Err(Refusal::at(place.span, format!("a subscript cannot be {}", place.type_name())))
            }
            (JSONB, None) => {
                let path = Expression::Array(self.coerce_all(places, TEXT)?);
                let path = Term::new(self.fold(path, span)?, TEXT_ARRAY, span);
                self.call("#>", span, vec![value, path], span)
            }
            (Type::ArrayOf(element), None) => {
                let places = self.coerce_all(places, INT)?;
                let expression = match is_constant_null(&value.expression) {
                    true => NULL,
                    false => self.fold(Expression::Subscript(Box::new(value.expression), places), span)?,
                };
                Ok(Term { label: value.label, ..Term::new(expression, Type::Of(element), span) })
            }
            _ => Err(Refusal::at(value.span, format!("{} has no subscripts", value.type_name()))),
        }
    }

    pub(super) fn coerce_all(&mut self, terms: Vec<Term<'a>>, target: Type) -> Result<Vec<Expression>, Refusal> {
        terms.into_iter().map(|term| self.coerce(term, target)).collect()
    }

    /// The type and label that `terms` share. It stays unknown only if an absent attribute would have settled it.
    pub(super) fn common_type(terms: &[Term<'a>], construct: &str) -> Result<(Type, &'a str), Refusal> {
        let span = terms[0].span;
        let mismatch = |a: &dyn std::fmt::Display, b: &dyn std::fmt::Display| {
            Refusal::at(span, format!("{construct} cannot hold both {a} and {b}"))
        };
        terms.iter().try_for_each(Term::check_readable)?;
        let common = resolve::common(terms.iter().map(|term| term.of)).map_err(|[a, b]| mismatch(&a, &b))?;
        let mut labels = terms.iter().map(|term| term.label).filter(|label| !label.is_empty());
        let label = labels.next().unwrap_or("");
        if let Some(other) = labels.find(|other| *other != label) {
            return Err(mismatch(&label.escape_debug(), &other.escape_debug()));
        }
        let is_text = common == Type::Unknown && !terms.iter().any(|term| term.absent);
        Ok((if is_text { TEXT } else { common }, label))
    }
}

/// Reads a constant as it was written.
pub(super) fn literal(text: &str, target: Type, span: Span) -> Result<Value<'static>, Refusal> {
    convert::read(target, text).map_err(|cause| Refusal::at(span, cause).hint(format!("read as {target}")))
}
