//! Checks an expression against one version of a type, gives every name its place and every part its type, and works
//! out whatever does not depend on the event, so that an index finds plain comparisons with constants.

mod call;
mod cast;
mod choice;
mod compare;
mod logic;

use self::logic::{NULL, constant_truth, is_constant_null, is_null, join, not};
use super::{
    eval::{Envelope, Expression},
    evaluation::Evaluation,
    syntax::{Form, Refusal, Span, Syntax},
    typing::{BIGINT, BOOLEAN, INT, NUMERIC, TEXT, TIMESTAMPTZ, Type},
};
use crate::{
    Attribute, EventType,
    diagnostic::{quote, suggest},
    types::{Scalar, attribute_hint},
    value::Value,
};

/// `BETWEEN`, `IN`, `CASE` and `NULLIF` repeat an operand, so nesting them doubles the work. This bounds it.
const MAX_STEPS: usize = 200_000;
/// How much evaluation of constants counts as a step.
const WORK_PER_STEP: usize = 512;
/// A long constant counts as several steps.
const BYTES_PER_STEP: usize = 32;

const ENVELOPE: [(&str, Envelope); 4] =
    [("_source", Envelope::Source), ("_type", Envelope::Type), ("_time", Envelope::Time), ("_id", Envelope::Id)];

/// What a name means when the version has no such attribute.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Missing {
    Refused,
    Null,
}

pub(super) fn bind(syntax: &Syntax, event_type: &EventType, missing: Missing) -> Result<Expression, Refusal> {
    Binder::new(Scope::Event(event_type), missing).condition(syntax)
}

/// Says which column a part of a query's expression stands for, if any. It answers for all names and aggregates.
pub(super) type Resolver<'a> = &'a dyn Fn(&Syntax) -> Result<Option<usize>, Refusal>;

/// Binds a query's expression of any type, and gives that with its label.
pub(super) fn bind_value<'a>(
    syntax: &Syntax,
    columns: &'a [Attribute],
    resolver: Resolver<'a>,
) -> Result<(Expression, Type, &'a str), Refusal> {
    let term = Binder::new(Scope::Columns(columns, resolver), Missing::Refused).term(syntax)?;
    Ok((term.expression, if term.of == Type::Unknown { TEXT } else { term.of }, term.label))
}

pub(super) fn bind_condition<'a>(
    syntax: &Syntax,
    columns: &'a [Attribute],
    resolver: Resolver<'a>,
) -> Result<Expression, Refusal> {
    Binder::new(Scope::Columns(columns, resolver), Missing::Refused).condition(syntax)
}

/// What names stand for.
#[derive(Clone, Copy)]
enum Scope<'a> {
    Event(&'a EventType),
    Columns(&'a [Attribute], Resolver<'a>),
}

struct Binder<'a> {
    scope: Scope<'a>,
    missing: Missing,
    steps: usize,
    /// The size of the regular expressions so far.
    compiled_bytes: usize,
    /// How many names have been bound.
    names: usize,
    /// The part being bound is never evaluated, so an error in its constants is no reason to refuse the filter.
    defers_errors: bool,
    /// Nor is an error that may come from an attribute that the version lacks, as in `1 / coalesce(gone, 0)`.
    met_absent: bool,
}

/// A bound expression of any type.
#[derive(Clone)]
struct Term<'a> {
    expression: Expression,
    /// If it is unknown, the value is text or NULL.
    of: Type,
    /// The name of the enum or pass-through type that it has, or that its elements have.
    label: &'a str,
    /// It stands for an attribute that the version lacks. Its type could be any, so nothing is wrong with its use.
    absent: bool,
    /// The steps that a copy of it costs.
    weight: usize,
    span: Span,
}

impl<'a> Binder<'a> {
    fn new(scope: Scope<'a>, missing: Missing) -> Self {
        Self { scope, missing, steps: 0, compiled_bytes: 0, names: 0, defers_errors: false, met_absent: false }
    }

    fn condition(&mut self, syntax: &Syntax) -> Result<Expression, Refusal> {
        let term = self.term(syntax)?;
        if !matches!(term.of, BOOLEAN | Type::Unknown) {
            let message = format!("a condition must be true or false, but this is {}", term.type_name());
            return Err(Refusal::at(term.span, message).hint("compare it with something"));
        }
        self.coerce(term, BOOLEAN)
    }

    fn terms(&mut self, list: &[Syntax]) -> Result<Vec<Term<'a>>, Refusal> {
        list.iter().map(|syntax| self.term(syntax)).collect()
    }

    fn term(&mut self, syntax: &Syntax) -> Result<Term<'a>, Refusal> {
        let before = self.steps;
        self.spend(match &syntax.form {
            Form::Text(text) => 1 + text.len() / BYTES_PER_STEP,
            Form::Number(number) => 1 + number.len() / BYTES_PER_STEP,
            _ => 1,
        })?;
        let (span, parts) = (syntax.span, &syntax.parts[..]);
        if let Scope::Columns(columns, resolver) = self.scope
            && let Some(place) = resolver(syntax)?
        {
            self.names += 1;
            return Ok(Term::attribute(place, &columns[place], span));
        }
        let term = match &syntax.form {
            Form::Name { name, quoted } if let Scope::Event(of) = self.scope => self.name(of, name, *quoted, span),
            Form::Name { .. } | Form::Qualified(_) | Form::Aggregate { .. } => {
                Err(Refusal::at(span, "this has no meaning here"))
            }
            Form::Null => Ok(Term::constant(Value::Null, Type::Unknown, span)),
            Form::Text(text) => Ok(Term::constant(Value::Text(text.clone().into()), Type::Unknown, span)),
            Form::Boolean(truth) => Ok(Term::constant(Value::Boolean(*truth), BOOLEAN, span)),
            Form::Number(number) => number_constant(number, span),
            Form::Cast(target) => self.written_cast(&parts[0], *target, span),
            Form::Operator(symbol, at) => self.operator(symbol, *at, parts, span),
            Form::Function(name, at) => self.function(name, *at, parts, span),
            Form::Case { subject } => self.case(*subject, parts, span),
            Form::Array => self.array(parts, None, span),
            Form::Subscript => self.subscript(parts, span),
            _ => self.predicate(syntax).map(|expression| Term::new(expression, BOOLEAN, span)),
        };
        term.map(|term| Term { weight: self.steps - before, span, ..term })
    }

    fn predicate(&mut self, Syntax { form, parts, span, .. }: &Syntax) -> Result<Expression, Refusal> {
        match form {
            Form::Compare(comparison) => self.comparison(*comparison, parts),
            Form::Quantified { operator, at, all } => self.quantified(operator, *at, *all, parts),
            Form::NotDistinct => self.not_distinct(parts),
            Form::Between { symmetric } => self.between(*symmetric, parts),
            Form::In => self.membership(parts),
            Form::IsNull => self.term(&parts[0]).map(|term| is_null(term.expression)),
            Form::Is(None) => self.condition(&parts[0]).map(is_null),
            Form::Is(Some(truth)) => {
                let sides = [self.condition(&parts[0])?, Expression::Constant(Value::Boolean(*truth))];
                self.fold(Expression::NotDistinct(Box::new(sides)), *span)
            }
            Form::Not => self.condition(&parts[0]).map(not),
            _ => self.chain(matches!(form, Form::Or), parts),
        }
    }

    /// `OR` if true is what decides it, or else `AND`.
    fn chain(&mut self, decisive: bool, parts: &[Syntax]) -> Result<Expression, Refusal> {
        let (deferred, mut terms) = (self.defers_errors, Vec::with_capacity(parts.len()));
        for part in parts {
            let term = self.condition(part)?;
            self.defers_errors |= constant_truth(&term) == Some(decisive);
            terms.push(term);
        }
        self.defers_errors = deferred;
        Ok(join(decisive, terms))
    }

    /// An attribute comes before a field of the envelope, and an exact name before one in another letter case.
    fn name(&mut self, event_type: &'a EventType, name: &str, quoted: bool, span: Span) -> Result<Term<'a>, Refusal> {
        self.names += 1;
        let attributes = event_type.attributes();
        let fits = |other: &str| other == name || (!quoted && lower_case(other).eq(lower_case(name)));
        let mut place = event_type.place(name);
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
            return Ok(Term::attribute(place, &attributes[place], span));
        }
        if let Some(&(_, field)) = ENVELOPE.iter().find(|(other, _)| fits(other)) {
            let of = if field == Envelope::Time { TIMESTAMPTZ } else { TEXT };
            return Ok(Term::new(Expression::Envelope(field), of, span));
        }
        if self.missing == Missing::Null {
            self.met_absent = true;
            return Ok(Term::absent(span));
        }
        let hint = match suggest(
            name,
            attributes.iter().map(|attribute| attribute.name()).chain(ENVELOPE.map(|(name, _)| name)),
        ) {
            Some(meant) => format!("did you mean {}?", meant.escape_debug()),
            None => format!("{}; text goes in single quotes", attribute_hint(attributes, name)),
        };
        Err(Refusal::at(span, format!("type {} has no attribute {}", event_type.name(), quote(name))).hint(hint))
    }

    /// Replaces an operation by its value if its operands are constants.
    fn fold(&mut self, expression: Expression, span: Span) -> Result<Expression, Refusal> {
        let is_constant = |operand: &Expression| matches!(operand, Expression::Constant(_));
        let foldable = match &expression {
            Expression::Convert(_, value) | Expression::In { value, .. } | Expression::Like(value, _) => {
                is_constant(value)
            }
            Expression::Call(call) => call.arguments.iter().all(is_constant),
            Expression::Compare(_, sides) | Expression::NotDistinct(sides) | Expression::Any(_, sides) => {
                sides.iter().all(is_constant)
            }
            Expression::Extreme(_, list) | Expression::Array(list) | Expression::Stack(list) => {
                list.iter().all(is_constant)
            }
            Expression::Subscript(array, places) => is_constant(array) && places.iter().all(is_constant),
            _ => false,
        };
        if !foldable {
            return Ok(expression);
        }
        let evaluation = Evaluation::new(None);
        let outcome = evaluation.value(&expression).map(Value::into_owned);
        let steps = evaluation.work.steps() / WORK_PER_STEP;
        match outcome {
            Ok(value) => self.spend(steps + value.size() / BYTES_PER_STEP).map(|()| Expression::Constant(value)),
            Err(_) if self.defers_errors || self.met_absent => self.spend(steps).map(|()| expression),
            Err(cause) => Err(Refusal::at(span, cause)),
        }
    }

    fn copy(&mut self, term: &Term<'a>) -> Result<Term<'a>, Refusal> {
        self.spend(term.weight).map(|()| term.clone())
    }

    fn spend(&mut self, steps: usize) -> Result<(), Refusal> {
        self.steps += steps;
        match self.steps {
            ..=MAX_STEPS => Ok(()),
            _ => {
                Err(Refusal::whole("the filter is too complex; nest BETWEEN, IN and CASE less, or use fewer constants"))
            }
        }
    }
}

impl<'a> Term<'a> {
    fn attribute(place: usize, attribute: &'a Attribute, span: Span) -> Self {
        let of = Type::of(attribute.sql_type);
        let expression = match attribute.sql_type {
            own if own.array && own.scalar != Scalar::Other => {
                Expression::ArrayAttribute(place, of.scalar().unwrap_or(own.scalar))
            }
            own => Expression::Attribute(place, own.scalar),
        };
        let is_named = matches!(of.scalar(), Some(Scalar::Enum | Scalar::Other));
        let label = if is_named { attribute.type_name().trim_end_matches("[]") } else { "" };
        Self { label, ..Self::new(expression, of, span) }
    }

    fn new(expression: Expression, of: Type, span: Span) -> Self {
        Self { expression, of, label: "", absent: false, weight: 1, span }
    }

    fn constant(value: Value<'static>, of: Type, span: Span) -> Self {
        Self::new(Expression::Constant(value), of, span)
    }

    fn absent(span: Span) -> Self {
        Self { absent: true, ..Self::new(NULL, Type::Unknown, span) }
    }

    fn type_name(&self) -> String {
        match self.label {
            "" => self.of.to_string(),
            label => format!("{}{}", label.escape_debug(), if self.of.is_array() { "[]" } else { "" }),
        }
    }

    /// Refuses a value of a pass-through type.
    fn check_readable(&self) -> Result<(), Refusal> {
        if self.of.scalar() != Some(Scalar::Other) {
            return Ok(());
        }
        let what = format!("using a value of type {}", self.type_name());
        Err(Refusal::unsupported(self.span, &what).hint("only IS NULL and IS NOT NULL are"))
    }
}

/// A number has the first of `int`, `bigint` and `numeric` that holds it.
fn number_constant(number: &str, span: Span) -> Result<Term<'static>, Refusal> {
    Ok(match number.parse::<i64>() {
        Ok(whole) => {
            Term::constant(Value::Integer(whole), if i32::try_from(whole).is_ok() { INT } else { BIGINT }, span)
        }
        Err(_) => Term::constant(cast::literal(number, NUMERIC, span)?, NUMERIC, span),
    })
}

pub(super) fn lower_case(name: &str) -> impl Iterator<Item = char> {
    name.chars().flat_map(char::to_lowercase)
}
