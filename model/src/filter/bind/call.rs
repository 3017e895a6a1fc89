//! Operators and functions: finds the overload, casts the arguments, and prepares those that are constants.

use std::cmp::Ordering;

use super::{Binder, NULL, Term, is_constant_null, not};
use crate::{
    diagnostic::{quote, suggest},
    filter::{
        eval::{Call, Expression},
        functions::{
            self,
            pattern::{MAX_COMPILED_BYTES, compiled_bytes},
        },
        like::Pattern,
        resolve::{self, Overload, Unresolved},
        syntax::{Refusal, Span, Syntax},
        typing::{TEXT, Type},
    },
    types::{Scalar, SqlType},
    value::Value,
};

/// PostgreSQL's limit.
const MAX_ARGUMENTS: usize = 100;

const IMPURE: [&str; 9] = [
    "clock_timestamp",
    "current_setting",
    "gen_random_uuid",
    "nextval",
    "now",
    "random",
    "statement_timestamp",
    "timeofday",
    "transaction_timestamp",
];

impl<'a> Binder<'a> {
    pub(super) fn operator(
        &mut self,
        symbol: &str,
        at: Span,
        parts: &[Syntax],
        span: Span,
    ) -> Result<Term<'a>, Refusal> {
        let ((symbol, negated), operands) = (plain_operator(symbol), self.terms(parts)?);
        let term = self.call(symbol, at, operands, span)?;
        Ok(if negated { Term { expression: not(term.expression), ..term } } else { term })
    }

    pub(super) fn function(&mut self, name: &str, at: Span, parts: &[Syntax], span: Span) -> Result<Term<'a>, Refusal> {
        match (name, parts) {
            ("coalesce", [_, ..]) => self.coalesce(parts, span),
            ("nullif", [value, other]) => self.null_if(value, other, span),
            ("greatest", [_, ..]) => self.extreme(Ordering::Greater, parts, span),
            ("least", [_, ..]) => self.extreme(Ordering::Less, parts, span),
            ("coalesce" | "nullif" | "greatest" | "least", _) => {
                Err(Refusal::at(at, format!("{} has the wrong number of arguments", name.to_uppercase())))
            }
            ("date", [value]) => self.written_cast(value, SqlType { scalar: Scalar::Date, array: false }, span),
            ("age", [_]) => Err(Refusal::impure(at, "age with one argument")),
            _ if IMPURE.contains(&name) => Err(Refusal::impure(at, &format!("{name}()"))),
            _ if parts.len() > MAX_ARGUMENTS => {
                Err(Refusal::at(at, format!("a function takes at most {MAX_ARGUMENTS} arguments")))
            }
            _ => self.terms(parts).and_then(|arguments| self.call(name, at, arguments, span)),
        }
    }

    pub(super) fn call(&mut self, name: &str, at: Span, terms: Vec<Term<'a>>, span: Span) -> Result<Term<'a>, Refusal> {
        let Some(Overload { signature, arguments: types, result }) = Self::overload(name, at, &terms)? else {
            return Ok(Term::absent(span));
        };
        let is_named = result.scalar() == Some(Scalar::Enum);
        let label = terms.iter().map(|term| term.label).max().filter(|_| is_named).unwrap_or("");
        let last = terms.last().map_or(span, |term| term.span);
        let arguments = terms.into_iter().zip(types).map(|(term, wanted)| self.coerce(term, wanted));
        let mut arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        let expression = match &arguments[..] {
            _ if signature.strict && arguments.iter().any(is_constant_null) => NULL,
            [_, Expression::Constant(Value::Text(pattern))] if name == "~~" => {
                let pattern = Pattern::new(pattern).map_err(|message| Refusal::at(last, message))?;
                Expression::Like(Box::new(arguments.swap_remove(0)), Box::new(pattern))
            }
            _ => {
                let constants = arguments.iter().map(|argument| match argument {
                    Expression::Constant(value) => Some(value),
                    _ => None,
                });
                let prepared = signature.prepare.map_or(Ok(None), |prepare| prepare(&constants.collect::<Vec<_>>()));
                let prepared = prepared.map_err(|cause| Refusal::at(span, cause))?;
                self.compiled_bytes += prepared.as_ref().map_or(0, compiled_bytes);
                if self.compiled_bytes > MAX_COMPILED_BYTES {
                    let limit = MAX_COMPILED_BYTES >> 20;
                    return Err(Refusal::at(
                        span,
                        format!("the filter's regular expressions need more than {limit} MiB"),
                    ));
                }
                Expression::Call(Box::new(Call { signature, arguments: arguments.into(), prepared }))
            }
        };
        Ok(Term { label, ..Term::new(self.fold(expression, span)?, result, span) })
    }

    /// `None` if an absent attribute makes the result NULL, of a type that cannot be known.
    pub(super) fn overload(name: &str, at: Span, terms: &[Term<'_>]) -> Result<Option<Overload>, Refusal> {
        let (candidates, is_operator) =
            (functions::named(name), !name.starts_with(|c: char| c.is_alphabetic() || c == '_'));
        if candidates.is_empty() {
            let what =
                if is_operator { format!("the operator {name}") } else { format!("the function {}", quote(name)) };
            let meant = suggest(name, functions::all().map(|signature| signature.name)).filter(|_| !is_operator);
            return Err(Refusal::unsupported(at, &what)
                .hint(meant.map_or(String::new(), |meant| format!("did you mean {meant}?"))));
        }
        terms.iter().try_for_each(Term::check_readable)?;
        let given: Vec<Type> = terms.iter().map(|term| term.of).collect();
        let found = resolve::overload(candidates, &given, is_operator);
        let has_absent = terms.iter().any(|term| term.absent && is_constant_null(&term.expression));
        if has_absent && !found.as_ref().is_ok_and(|found| !found.signature.strict) {
            return Ok(None);
        }
        let written = || match (is_operator, &terms.iter().map(Term::type_name).collect::<Vec<_>>()[..]) {
            (true, [left, right]) => format!("{left} {} {right}", spelled(name)),
            (_, types) => format!("{name}({})", types.join(", ")),
        };
        match found {
            Ok(found) if found.signature.run.is_none() => {
                let hint = if found.signature.name == "^" || name.starts_with("pow") {
                    "cast an operand to float8"
                } else {
                    ""
                };
                Err(Refusal::unsupported(at, &written()).hint(hint))
            }
            Ok(found) if compares_padding(&found) => {
                Err(Refusal::unsupported(at, &written()).hint("cast it to text[]"))
            }
            Ok(found) => Ok(Some(found)),
            Err(Unresolved::NoneFits) => {
                let hint =
                    if given.contains(&TEXT) { "text needs a cast to be anything else" } else { "cast an operand" };
                Err(Refusal::at(at, format!("{} does not exist, or is not supported in a filter", written()))
                    .hint(hint))
            }
            Err(Unresolved::SeveralFit) => {
                Err(Refusal::at(at, format!("{} has more than one meaning", written())).hint("cast an operand"))
            }
        }
    }
}

/// The operator that `symbol` is or negates, and whether it negates it.
pub(super) fn plain_operator(symbol: &str) -> (&str, bool) {
    match symbol {
        "!~" | "!~*" | "!~~" | "!~~*" => (&symbol[1..], true),
        _ => (symbol, false),
    }
}

fn spelled(symbol: &str) -> &str {
    match symbol {
        "~~" => "LIKE",
        "~~*" => "ILIKE",
        _ => symbol,
    }
}

/// A function that searches an array does not know that the padding of a `char(n)` is to be ignored.
fn compares_padding(Overload { signature, arguments, .. }: &Overload) -> bool {
    let searches = matches!(
        signature.name,
        "@>" | "<@" | "&&" | "array_position" | "array_positions" | "array_remove" | "array_replace"
    );
    searches && matches!(arguments[0], Type::ArrayOf(Scalar::Char(_)))
}
