//! Comparisons, and the forms that are made of them: `BETWEEN`, `IN`, `ANY`, `ALL` and `IS DISTINCT FROM`.

use std::cmp::Ordering;

use super::{Binder, NULL, Term, is_constant_null, is_null, join, not};
use crate::{
    filter::{
        convert::Conversion,
        eval::{Expression, Test},
        resolve,
        syntax::{Comparison, Refusal, Span, Syntax},
        typing::{BOOLEAN, Category, NUMERIC, Type},
    },
    types::Scalar,
    value::Value,
};

impl<'a> Binder<'a> {
    pub(super) fn comparison(&mut self, comparison: Comparison, parts: &[Syntax]) -> Result<Expression, Refusal> {
        let (left, right) = (self.term(&parts[0])?, self.term(&parts[1])?);
        self.compare(comparison, left, right)
    }

    pub(super) fn compare(
        &mut self,
        comparison: Comparison,
        left: Term<'a>,
        right: Term<'a>,
    ) -> Result<Expression, Refusal> {
        let span = left.span.to(right.span);
        let sides = self.sides(comparison, left, right)?;
        if sides.iter().any(is_constant_null) {
            Ok(NULL)
        } else {
            self.fold(Expression::Compare(comparison, Box::new(sides)), span)
        }
    }

    pub(super) fn not_distinct(&mut self, parts: &[Syntax]) -> Result<Expression, Refusal> {
        let (left, right) = (self.term(&parts[0])?, self.term(&parts[1])?);
        let is_bare_null = |term: &Term<'_>| term.of == Type::Unknown && is_constant_null(&term.expression);
        if is_bare_null(&left) || is_bare_null(&right) {
            return Ok(is_null(if is_bare_null(&left) { right.expression } else { left.expression }));
        }
        let span = left.span.to(right.span);
        let sides = self.sides(Comparison::Equal, left, right)?;
        self.fold(Expression::NotDistinct(Box::new(sides)), span)
    }

    pub(super) fn between(&mut self, symmetric: bool, parts: &[Syntax]) -> Result<Expression, Refusal> {
        let (value, low, high) = (self.term(&parts[0])?, self.term(&parts[1])?, self.term(&parts[2])?);
        if !symmetric {
            return self.within(value, low, high);
        }
        let copies = (self.copy(&value)?, self.copy(&low)?, self.copy(&high)?);
        Ok(join(true, vec![self.within(copies.0, copies.1, copies.2)?, self.within(value, high, low)?]))
    }

    fn within(&mut self, value: Term<'a>, low: Term<'a>, high: Term<'a>) -> Result<Expression, Refusal> {
        let copy = self.copy(&value)?;
        let above = self.compare(Comparison::GreaterOrEqual, copy, low)?;
        Ok(join(false, vec![above, self.compare(Comparison::LessOrEqual, value, high)?]))
    }

    /// As in PostgreSQL, two or more items that name no attribute become one array of their common type, if they have
    /// one, and other items are compared singly.
    pub(super) fn membership(&mut self, parts: &[Syntax]) -> Result<Expression, Refusal> {
        let value = self.term(&parts[0])?;
        let (mut constants, mut singles, mut terms) = (Vec::new(), Vec::new(), Vec::new());
        for part in &parts[1..] {
            let (names, item) = (self.names, self.term(part)?);
            if self.names == names { constants.push(item) } else { singles.push(item) }
        }
        let common = resolve::common(std::iter::once(&value).chain(&constants).map(|term| term.of));
        if let Ok(common @ (Type::Unknown | Type::Of(_))) = common
            && constants.len() > 1
        {
            let (span, element) = (constants[0].span, common.scalar().unwrap_or(Scalar::Text));
            let array = Expression::Array(self.coerce_all(std::mem::take(&mut constants), Type::Of(element))?);
            let array = Term { label: value.label, ..Term::new(self.fold(array, span)?, Type::ArrayOf(element), span) };
            let value = self.copy(&value)?;
            terms.push(self.any_compares(Comparison::Equal, value, array)?);
        }
        for item in constants.into_iter().chain(singles) {
            let value = self.copy(&value)?;
            terms.push(self.compare(Comparison::Equal, value, item)?);
        }
        Ok(join(true, terms))
    }

    /// `ALL` holds where no element fails the test.
    pub(super) fn quantified(
        &mut self,
        operator: &str,
        at: Span,
        all: bool,
        parts: &[Syntax],
    ) -> Result<Expression, Refusal> {
        let (value, array) = (self.term(&parts[0])?, self.term(&parts[1])?);
        if matches!(array.of, Type::Of(_)) {
            return Err(Refusal::at(
                array.span,
                format!("ANY and ALL need an array, but this is {}", array.type_name()),
            ));
        }
        let any = match Comparison::of(operator) {
            _ if array.absent && is_constant_null(&array.expression) => NULL,
            Some(comparison) => self.any_compares(if all { opposite(comparison) } else { comparison }, value, array)?,
            None => self.any_gives(operator, at, !all, value, array)?,
        };
        Ok(if all { not(any) } else { any })
    }

    fn any_compares(
        &mut self,
        comparison: Comparison,
        value: Term<'a>,
        array: Term<'a>,
    ) -> Result<Expression, Refusal> {
        let span = value.span.to(array.span);
        let [own, element] = compared_as(comparison, &value, &element_of(&array))?;
        let array_type = array_of(element, array.span)?;
        let sides = [self.comparable(value, own)?, self.comparable(array, array_type)?];
        let expression = match sides {
            [value, Expression::Constant(Value::Array(array))]
                if comparison == Comparison::Equal && !array.elements.is_empty() =>
            {
                let mut sorted = std::sync::Arc::unwrap_or_clone(array).elements;
                let has_null = sorted.contains(&Value::Null);
                sorted.retain(|item| !matches!(item, Value::Null));
                sorted.sort_by(|a, b| a.compare(b).unwrap_or(Ordering::Equal));
                sorted.dedup_by(|a, b| a.compare(b) == Some(Ordering::Equal));
                sorted.shrink_to_fit();
                Expression::In { value: Box::new(value), sorted, has_null }
            }
            _ => Expression::Any(Test::Compare(comparison), Box::new(sides)),
        };
        self.fold(expression, span)
    }

    /// Whether an operator that is not a comparison gives `wanted` for any element.
    fn any_gives(
        &mut self,
        operator: &str,
        at: Span,
        wanted: bool,
        value: Term<'a>,
        array: Term<'a>,
    ) -> Result<Expression, Refusal> {
        let (operator, negated) = super::call::plain_operator(operator);
        let (span, wanted) = (value.span.to(array.span), wanted != negated);
        let Some(overload) = Self::overload(operator, at, &[value.clone(), element_of(&array)])? else {
            return Ok(NULL);
        };
        if overload.result != BOOLEAN {
            return Err(Refusal::at(at, "the operator of ANY or ALL must give true or false"));
        }
        let (element, array_type) = (overload.arguments[1], array_of(overload.arguments[1], array.span)?);
        match self.coerce(array, array_type)? {
            // One call for each pattern lets each be compiled once.
            Expression::Constant(Value::Array(array))
                if overload.signature.prepare.is_some() && !array.elements.is_empty() =>
            {
                let mut terms = Vec::new();
                for item in &array.elements {
                    let arguments = vec![self.copy(&value)?, Term::constant(item.clone(), element, span)];
                    let term = self.call(operator, at, arguments, span)?.expression;
                    terms.push(if wanted { term } else { not(term) });
                }
                Ok(join(true, terms))
            }
            array => {
                let sides = [self.coerce(value, overload.arguments[0])?, array];
                self.fold(Expression::Any(Test::Call(overload.signature, wanted), Box::new(sides)), span)
            }
        }
    }

    fn sides(&mut self, comparison: Comparison, left: Term<'a>, right: Term<'a>) -> Result<[Expression; 2], Refusal> {
        let [left_type, right_type] = compared_as(comparison, &left, &right)?;
        Ok([self.comparable(left, left_type)?, self.comparable(right, right_type)?])
    }

    /// The term as [`Value::compare`] needs it, which takes an integer for a `numeric` as it is, and knows no padding.
    fn comparable(&mut self, term: Term<'a>, target: Type) -> Result<Expression, Refusal> {
        if target.scalar() == NUMERIC.scalar() && term.of.scalar().is_some_and(Scalar::is_integer) {
            return Ok(term.expression);
        }
        let (span, value) = (term.span, self.coerce(term, target)?);
        match target {
            Type::Of(Scalar::Char(_)) => self.convert(value, Conversion::Unpad, span),
            Type::ArrayOf(Scalar::Char(_)) => self.convert(value, Conversion::Unpad.for_each(), span),
            _ => Ok(value),
        }
    }
}

fn compared_as(comparison: Comparison, left: &Term<'_>, right: &Term<'_>) -> Result<[Type; 2], Refusal> {
    left.check_readable()?;
    right.check_readable()?;
    let span = left.span.to(right.span);
    let same_enum = left.label == right.label || left.label.is_empty() || right.label.is_empty();
    let Some(types) = resolve::comparison(left.of, right.of).filter(|_| same_enum) else {
        let hint = match (left.of.scalar(), right.of.category()) {
            (Some(Scalar::Json | Scalar::Jsonb), _) => "take text out of JSON with ->>, and cast it",
            (_, Category::Number) => "a constant that is not a number goes in single quotes",
            _ => "",
        };
        return Err(
            Refusal::at(span, format!("cannot compare {} with {}", left.type_name(), right.type_name())).hint(hint)
        );
    };
    if types[0].scalar() == Some(Scalar::Enum) && !matches!(comparison, Comparison::Equal | Comparison::NotEqual) {
        let what = format!("the order of the enum {}", left.label.max(right.label).escape_debug());
        return Err(Refusal::unsupported(span, &what).hint("use =, <> or IN"));
    }
    Ok(types)
}

/// A stand-in for the elements of `array`, which has only their type.
fn element_of<'a>(array: &Term<'a>) -> Term<'a> {
    Term { expression: NULL, of: array.of.scalar().map_or(Type::Unknown, Type::Of), ..*array }
}

fn array_of(element: Type, span: Span) -> Result<Type, Refusal> {
    match element {
        Type::Of(scalar) => Ok(Type::ArrayOf(scalar)),
        _ => Err(Refusal::at(span, format!("the elements of an array cannot be {element}"))),
    }
}

fn opposite(comparison: Comparison) -> Comparison {
    match comparison {
        Comparison::Equal => Comparison::NotEqual,
        Comparison::NotEqual => Comparison::Equal,
        Comparison::Less => Comparison::GreaterOrEqual,
        Comparison::LessOrEqual => Comparison::Greater,
        Comparison::Greater => Comparison::LessOrEqual,
        Comparison::GreaterOrEqual => Comparison::Less,
    }
}
