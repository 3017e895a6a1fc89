//! Checks a filter against one version of a type, and gives every name its place and every constant its value. An
//! expression that comes out compares only values that can be compared.

use std::cmp::Ordering;

use sqlparser::tokenizer::Span;

use super::{
    coerce::{self, Conversion},
    eval::{Envelope, Expression},
    like::Pattern,
    syntax::{Comparison, Form, Refusal, Syntax},
};
use crate::{
    EventType,
    diagnostic::{quote, suggest},
    types::{IntervalField, Scalar, SqlType, attribute_hint},
    value::{Cause, Field, Surplus, Value, write_field},
};

/// `BETWEEN` and `IN` repeat their left side, so nesting them doubles the work. This bounds it.
const MAX_STEPS: usize = 200_000;
/// A long constant counts as several steps.
const BYTES_PER_STEP: usize = 16;

const ENVELOPE: [(&str, Envelope); 4] =
    [("_source", Envelope::Source), ("_type", Envelope::Type), ("_time", Envelope::Time), ("_id", Envelope::Id)];

/// What a name means when the version has no such attribute.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Missing {
    Refused,
    Null,
}

pub(super) fn bind(syntax: &Syntax, event_type: &EventType, missing: Missing) -> Result<Expression, Refusal> {
    Binder { event_type, missing, steps: 0 }.condition(syntax)
}

struct Binder<'a> {
    event_type: &'a EventType,
    missing: Missing,
    steps: usize,
}

/// A bound part of the filter.
struct Term<'a> {
    expression: Expression,
    /// `None` for NULL and for quoted text, which take the type of what they meet.
    known: Option<Known<'a>>,
    span: Span,
}

#[derive(Clone, Copy)]
struct Known<'a> {
    /// An array counts as [`Scalar::Other`].
    scalar: Scalar,
    name: &'a str,
}

const BOOLEAN: Known = Known { scalar: Scalar::Boolean, name: "boolean" };
const TEXT: Known = Known { scalar: Scalar::Text, name: "text" };

impl<'a> Binder<'a> {
    fn condition(&mut self, syntax: &'a Syntax) -> Result<Expression, Refusal> {
        let term = self.term(syntax)?;
        match term.known {
            Some(Known { scalar, name }) if scalar != Scalar::Boolean => {
                Err(Refusal::at(term.span, format!("a condition must be true or false, but this is {name}"))
                    .hint("compare it with something"))
            }
            _ => term.taking(BOOLEAN),
        }
    }

    fn conditions(&mut self, list: &'a [Syntax]) -> Result<Vec<Expression>, Refusal> {
        list.iter().map(|syntax| self.condition(syntax)).collect()
    }

    fn term(&mut self, syntax: &'a Syntax) -> Result<Term<'a>, Refusal> {
        self.steps += match &syntax.form {
            Form::Text(text) | Form::Number(text) => 1 + text.len() / BYTES_PER_STEP,
            _ => 1,
        };
        if self.steps > MAX_STEPS {
            return Err(Refusal::whole("the filter is too complex; nest BETWEEN and IN less"));
        }
        let span = syntax.span;
        let constant = |value, known| Ok(Term { expression: Expression::Constant(value), known, span });
        let expression = match &syntax.form {
            Form::Name { name, quoted } => return self.name(name, *quoted, span),
            Form::Null => return constant(Value::Null, None),
            Form::Text(text) => return constant(Value::Text(text.clone().into()), None),
            Form::Number(number) => {
                return number_constant(number, span).and_then(|(value, known)| constant(value, Some(known)));
            }
            Form::Typed { constant: inner, scalar, type_name } => {
                // Binding the bare constant counts its size.
                self.term(inner)?;
                let known = Known { scalar: *scalar, name: type_name };
                return constant(typed_constant(inner, known)?, Some(known));
            }
            Form::Boolean(truth) => Expression::Constant(Value::Boolean(*truth)),
            Form::Compare(comparison, sides) => self.compare(*comparison, &sides[0], &sides[1])?,
            Form::Between(parts) => Expression::And(vec![
                self.compare(Comparison::GreaterOrEqual, &parts[0], &parts[1])?,
                self.compare(Comparison::LessOrEqual, &parts[0], &parts[2])?,
            ]),
            Form::In(value, list) => self.membership(value, list)?,
            Form::Like { value, pattern, escape } => self.like(value, pattern, *escape)?,
            Form::IsNull(value) => Expression::IsNull(Box::new(self.term(value)?.expression)),
            Form::Not(condition) => Expression::Not(Box::new(self.condition(condition)?)),
            Form::And(list) => Expression::And(self.conditions(list)?),
            Form::Or(list) => Expression::Or(self.conditions(list)?),
        };
        Ok(Term { expression, known: Some(BOOLEAN), span })
    }

    /// An attribute comes before a field of the envelope, and an exact name before one in another letter case.
    fn name(&mut self, name: &str, quoted: bool, span: Span) -> Result<Term<'a>, Refusal> {
        let attributes = self.event_type.attributes();
        let fits = |other: &str| other == name || (!quoted && lower_case(other).eq(lower_case(name)));
        let mut place = self.event_type.place(name);
        if place.is_none() {
            self.steps += attributes.len() / 64;
            let mut fitting = (0..attributes.len()).filter(|&place| fits(attributes[place].name()));
            place = fitting.next();
            if let Some((first, second)) = place.zip(fitting.next()) {
                let hint = format!("write {} or {}", quote(attributes[first].name()), quote(attributes[second].name()));
                return Err(Refusal::at(span, format!("{} fits more than one attribute", quote(name))).hint(hint));
            }
        }
        if let Some(place) = place {
            let SqlType { scalar, array } = attributes[place].sql_type;
            let known =
                Known { scalar: if array { Scalar::Other } else { scalar }, name: attributes[place].type_name() };
            return Ok(Term { expression: Expression::Attribute(place, known.scalar), known: Some(known), span });
        }
        if let Some(&(_, field)) = ENVELOPE.iter().find(|(other, _)| fits(other)) {
            let time = Known { scalar: Scalar::Timestamptz(6), name: "timestamptz" };
            let known = Some(if field == Envelope::Time { time } else { TEXT });
            return Ok(Term { expression: Expression::Envelope(field), known, span });
        }
        if self.missing == Missing::Null {
            return Ok(Term { expression: Expression::Constant(Value::Null), known: None, span });
        }
        let hint = match suggest(
            name,
            attributes.iter().map(|attribute| attribute.name()).chain(ENVELOPE.map(|(name, _)| name)),
        ) {
            Some(meant) => format!("did you mean {}?", meant.escape_debug()),
            None => format!("{}; text goes in single quotes", attribute_hint(attributes, name)),
        };
        Err(Refusal::at(span, format!("type {} has no attribute {}", self.event_type.name(), quote(name))).hint(hint))
    }

    fn compare(&mut self, comparison: Comparison, left: &'a Syntax, right: &'a Syntax) -> Result<Expression, Refusal> {
        let (left, right) = (self.term(left)?, self.term(right)?);
        let left_type = left.known.or(right.known).unwrap_or(TEXT);
        let right_type = right.known.unwrap_or(left_type);
        let span = left.span.union(&right.span);
        comparable(left_type, right_type, span)?;
        if left_type.scalar == Scalar::Enum && !matches!(comparison, Comparison::Equal | Comparison::NotEqual) {
            return Err(Refusal::at(
                span,
                format!("the order of the enum {} is not known to a filter", left_type.name),
            )
            .hint("use =, <> or IN"));
        }
        let side = |term: Term, own: Known, other: Known| {
            term.converted(own, coerce::before_comparing(own.scalar, other.scalar))
        };
        Ok(Expression::Compare(
            comparison,
            Box::new([side(left, left_type, right_type)?, side(right, right_type, left_type)?]),
        ))
    }

    /// As in PostgreSQL, two or more constants become one list of their common type, and other items are compared singly.
    fn membership(&mut self, value: &'a Syntax, list: &'a [Syntax]) -> Result<Expression, Refusal> {
        let is_constant = |item: &&Syntax| {
            matches!(item.form, Form::Null | Form::Boolean(_) | Form::Number(_) | Form::Text(_) | Form::Typed { .. })
        };
        let (mut constants, mut singles): (Vec<&Syntax>, Vec<&Syntax>) = list.iter().partition(is_constant);
        if constants.len() < 2 {
            singles.append(&mut constants);
        }
        let mut terms = singles
            .into_iter()
            .map(|item| self.compare(Comparison::Equal, value, item))
            .collect::<Result<Vec<_>, _>>()?;
        if !constants.is_empty() {
            let value = self.term(value)?;
            let items = constants.into_iter().map(|item| self.term(item)).collect::<Result<_, _>>()?;
            terms.push(one_of(value, items)?);
        }
        Ok(if terms.len() == 1 { terms.remove(0) } else { Expression::Or(terms) })
    }

    fn like(&mut self, value: &'a Syntax, pattern: &'a Syntax, escape: Option<char>) -> Result<Expression, Refusal> {
        let (value, pattern) = (self.term(value)?, self.term(pattern)?);
        for term in [&value, &pattern] {
            if let Some(known) = term.known.filter(|known| !known.scalar.is_text()) {
                return Err(Refusal::at(term.span, format!("LIKE needs text, but this is {}", known.name)));
            }
        }
        let (span, own) = (pattern.span, pattern.known.unwrap_or(TEXT));
        match pattern.converted(own, coerce::before_comparing(own.scalar, Scalar::Text))? {
            Expression::Constant(Value::Text(text)) => {
                let pattern = Pattern::new(&text, escape).map_err(|message| Refusal::at(span, message))?;
                Ok(Expression::Like(Box::new(value.expression), Box::new(pattern)))
            }
            null @ Expression::Constant(_) => Ok(null),
            _ => Err(Refusal::at(span, "a LIKE pattern that is not a constant is not supported in a filter")),
        }
    }
}

impl Term<'_> {
    /// The expression, with quoted text read as a value of `known`.
    fn taking(self, known: Known<'_>) -> Result<Expression, Refusal> {
        match self.expression {
            Expression::Constant(Value::Text(text)) if self.known.is_none() => {
                // Fields restrict what a column stores, not what it is compared with.
                let scalar = match known.scalar {
                    Scalar::Interval(..) => Scalar::Interval(IntervalField::Second, 6),
                    other => other,
                };
                let value = Value::parse(scalar, &text, Surplus::Dropped)
                    .map_err(|cause| invalid(&text, known, self.span, &cause))?;
                Ok(Expression::Constant(value.into_owned()))
            }
            expression => Ok(expression),
        }
    }

    fn converted(self, known: Known<'_>, conversion: Option<Conversion>) -> Result<Expression, Refusal> {
        let span = self.span;
        Ok(match (self.taking(known)?, conversion) {
            (expression, None) => expression,
            (Expression::Constant(value), Some(conversion)) => Expression::Constant(
                conversion.apply(value).map_err(|cause| Refusal::at(span, format!("this number {cause}")))?,
            ),
            (expression, Some(conversion)) => Expression::Convert(conversion, Box::new(expression)),
        })
    }
}

fn one_of(value: Term<'_>, items: Vec<Term<'_>>) -> Result<Expression, Refusal> {
    let mut shared = value.known.or_else(|| items.iter().find_map(|item| item.known)).unwrap_or(TEXT);
    for item in &items {
        let own = item.known.unwrap_or(shared);
        if comparable(shared, own, item.span)? != shared.scalar {
            shared = own;
        }
    }
    let (mut sorted, mut has_null) = (Vec::new(), false);
    for item in items {
        let own = item.known.unwrap_or(shared);
        match item.converted(own, coerce::on_joining(own.scalar, shared.scalar))? {
            Expression::Constant(Value::Null) => has_null = true,
            Expression::Constant(constant) => sorted.push(constant),
            other => unreachable!("{other:?} is not a constant"),
        }
    }
    sorted.sort_by(|a, b| a.compare(b).unwrap_or(Ordering::Equal));
    let own = value.known.unwrap_or(shared);
    let value = Box::new(value.converted(own, coerce::before_comparing(own.scalar, shared.scalar))?);
    Ok(Expression::In { value, sorted, has_null })
}

/// The common type of two that can be compared.
fn comparable(left: Known<'_>, right: Known<'_>, span: Span) -> Result<Scalar, Refusal> {
    if let Some(opaque) = [left, right].iter().find(|known| known.scalar.is_any_json()) {
        let message = format!("comparing values of type {} is not supported in a filter", opaque.name.escape_debug());
        return Err(Refusal::at(span, message).hint("only IS NULL and IS NOT NULL are"));
    }
    let common =
        coerce::common(left.scalar, right.scalar).filter(|&common| common != Scalar::Enum || left.name == right.name);
    common.ok_or_else(|| {
        let hint = if right.scalar.is_number() { "a constant that is not a number goes in single quotes" } else { "" };
        Refusal::at(span, format!("cannot compare {} with {}", left.name.escape_debug(), right.name.escape_debug()))
            .hint(hint)
    })
}

/// A number has the first of `int`, `bigint` and `numeric` that holds it.
fn number_constant(number: &str, span: Span) -> Result<(Value<'static>, Known<'static>), Refusal> {
    let read = |scalar, name| {
        let known = Known { scalar, name };
        let value =
            Value::parse(scalar, number, Surplus::Dropped).map_err(|cause| invalid(number, known, span, &cause))?;
        Ok((value.into_owned(), known))
    };
    match number.parse::<i64>() {
        Ok(whole) if i32::try_from(whole).is_ok() => read(Scalar::Int, "int"),
        Ok(_) => read(Scalar::BigInt, "bigint"),
        Err(_) => read(Scalar::Numeric(None), "numeric"),
    }
}

/// A type's precision applies to a constant as it does to a published value.
fn typed_constant(constant: &Syntax, known: Known<'_>) -> Result<Value<'static>, Refusal> {
    let (Form::Text(text) | Form::Number(text)) = &constant.form else { return Ok(Value::Null) };
    let read = || {
        if !known.name.contains(['(', ' ']) {
            return Value::parse(known.scalar, text, Surplus::Dropped).map(Value::into_owned);
        }
        let mut json = Vec::new();
        write_field(SqlType { scalar: known.scalar, array: false }, Field::Text(text), &mut json)?;
        if json.len() > text.len() + 2048 {
            return Err("would be padded to a length that a filter does not support".into());
        }
        Value::from_json(known.scalar, &String::from_utf8_lossy(&json)).map(Value::into_owned)
    };
    read().map_err(|cause| invalid(text, known, constant.span, &cause))
}

fn invalid(text: &str, known: Known<'_>, span: Span, cause: &Cause) -> Refusal {
    Refusal::at(span, format!("{} {cause}", quote(text))).hint(format!("read as {}", known.name.escape_debug()))
}

fn lower_case(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}
