//! Turns the tree of `sqlparser`, which covers many dialects, into the [`Syntax`] of filters, and refuses the rest.

use sqlparser::{
    ast::{BinaryOperator, CastKind, DataType, Expr, InTarget, UnaryOperator, Value, ValueWithSpan},
    tokenizer::{Location, Span, TokenWithSpan},
};

use super::{
    parse::{MAX_DEPTH, too_deep},
    syntax::{Comparison, Form, Refusal, Syntax},
};
use crate::{diagnostic::quote, types::SqlType};

pub(super) fn lower(expression: &Expr, tokens: &[TokenWithSpan]) -> Result<Syntax, Refusal> {
    Lowering { tokens, reached: Location::empty(), depth: 0 }.lower(expression)
}

struct Lowering<'a> {
    tokens: &'a [TokenWithSpan],
    /// The end of the latest name or constant. Only those have places in the tree, so others are looked for from here.
    reached: Location,
    depth: usize,
}

impl Lowering<'_> {
    fn lower(&mut self, expression: &Expr) -> Result<Syntax, Refusal> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep());
        }
        self.depth += 1;
        let syntax = self.lower_within_depth(expression);
        self.depth -= 1;
        syntax
    }

    fn lower_within_depth(&mut self, expression: &Expr) -> Result<Syntax, Refusal> {
        let negate = |negated: bool, syntax: Syntax| match negated {
            true => Syntax { span: syntax.span, form: Form::Not(Box::new(syntax)) },
            false => syntax,
        };
        Ok(match expression {
            Expr::Nested(inner) => self.lower(inner)?,
            Expr::Identifier(name) => {
                self.leaf(name.span, Form::Name { name: name.value.clone(), quoted: name.quote_style.is_some() })
            }
            Expr::Value(value) => self.constant(value)?,
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => negate(true, self.lower(expr)?),
            Expr::UnaryOp { op: op @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => self.signed(op, expr)?,
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => self.chain(op, expression)?,
            Expr::BinaryOp { left, op, right } => self.comparison(left, op, right)?,
            Expr::IsNull(value) | Expr::IsNotNull(value) => {
                let value = self.lower(value)?;
                let test = Syntax { span: value.span, form: Form::IsNull(Box::new(value)) };
                negate(matches!(expression, Expr::IsNotNull(_)), test)
            }
            Expr::Between { expr, negated, low, high } => {
                let parts = [self.lower(expr)?, self.lower(low)?, self.lower(high)?];
                negate(*negated, self.since(parts[0].span, Form::Between(Box::new(parts))))
            }
            Expr::In { expr, target: InTarget::List(list), negated, global: false } if !list.is_empty() => {
                let value = self.lower(expr)?;
                let list = list.iter().map(|item| self.lower(item)).collect::<Result<_, _>>()?;
                negate(*negated, self.since(value.span, Form::In(Box::new(value), list)))
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                let (value, pattern) = (Box::new(self.lower(expr)?), Box::new(self.lower(pattern)?));
                let escape = escape_char.as_ref().map_or(Ok(Some('\\')), |escape| self.escape(escape))?;
                negate(*negated, self.since(value.span, Form::Like { value, pattern, escape }))
            }
            Expr::Cast { kind: CastKind::Cast | CastKind::DoubleColon, expr, data_type, format: None } => {
                typed(self.lower(expr)?, data_type)?
            }
            Expr::TypedString(string) => typed(self.constant(&string.value)?, &string.data_type)?,
            Expr::Interval(interval) => match (self.lower(&interval.value)?, &interval.leading_field) {
                (text @ Syntax { form: Form::Text(_), .. }, None) => {
                    typed(text, &DataType::Interval { fields: None, precision: None })?
                }
                (other, _) => {
                    let message = "an interval's units must be inside its quotes";
                    return Err(Refusal::at(other.span, message).hint("write it like INTERVAL '2 days'"));
                }
            },
            other => return Err(self.refuse(other)),
        })
    }

    fn leaf(&mut self, span: Span, form: Form) -> Syntax {
        self.reached = span.end;
        Syntax { span, form }
    }

    /// A node that reaches from `first` to the latest leaf.
    fn since(&self, first: Span, form: Form) -> Syntax {
        Syntax { span: Span::new(first.start, self.reached), form }
    }

    fn constant(&mut self, ValueWithSpan { value, span }: &ValueWithSpan) -> Result<Syntax, Refusal> {
        let form = match value {
            Value::Null => Form::Null,
            Value::Boolean(truth) => Form::Boolean(*truth),
            Value::Number(number, false) => Form::Number(number.clone()),
            Value::SingleQuotedString(text) | Value::EscapedStringLiteral(text) | Value::UnicodeStringLiteral(text) => {
                Form::Text(text.clone())
            }
            Value::DollarQuotedString(text) => Form::Text(text.value.clone()),
            Value::Placeholder(_) => return Err(unsupported(*span, "a parameter")),
            _ => return Err(unsupported(*span, "this kind of constant")),
        };
        Ok(self.leaf(*span, form))
    }

    fn signed(&mut self, sign: &UnaryOperator, operand: &Expr) -> Result<Syntax, Refusal> {
        let at = self.find(&sign.to_string());
        match self.lower(operand)?.form {
            Form::Number(number) if !number.starts_with(['-', '+']) => {
                Ok(self.since(at, Form::Number(format!("{sign}{number}"))))
            }
            _ => Err(unsupported(at, &format!("the operator {sign}"))),
        }
    }

    /// Flattens `a OR b OR c` without recursion, and through the parentheses that programs put around each step.
    fn chain(&mut self, joint: &BinaryOperator, whole: &Expr) -> Result<Syntax, Refusal> {
        let (mut pending, mut terms) = (vec![whole], Vec::new());
        while let Some(next) = pending.pop() {
            match next {
                Expr::BinaryOp { left, op, right } if op == joint => pending.extend([&**right, &**left]),
                Expr::Nested(inner) => pending.push(inner),
                term => terms.push(self.lower(term)?),
            }
        }
        let first = terms[0].span;
        Ok(self.since(first, if *joint == BinaryOperator::And { Form::And(terms) } else { Form::Or(terms) }))
    }

    fn comparison(&mut self, left: &Expr, operator: &BinaryOperator, right: &Expr) -> Result<Syntax, Refusal> {
        let first = self.lower(left)?;
        let Some(comparison) = comparison(operator) else {
            let symbol: String = operator.to_string().chars().take(40).collect();
            return Err(unsupported(self.find(&symbol), &format!("the operator {symbol}")));
        };
        let parts = [first, self.lower(right)?];
        let syntax = self.since(parts[0].span, Form::Compare(comparison, Box::new(parts)));
        if [left, right].iter().any(|side| matches!(side, Expr::BinaryOp { .. })) {
            return Err(Refusal::at(syntax.span, "comparisons cannot be chained").hint("join them with AND"));
        }
        Ok(syntax)
    }

    fn escape(&mut self, escape: &Expr) -> Result<Option<char>, Refusal> {
        match self.lower(escape)? {
            Syntax { form: Form::Text(text), .. } if text.chars().count() <= 1 => Ok(text.chars().next()),
            other => Err(Refusal::at(other.span, "ESCAPE takes one character in quotes, or none")),
        }
    }

    /// Names a construct that filters do not have. What stands before it is lowered first, to get to its place.
    fn refuse(&mut self, expression: &Expr) -> Refusal {
        let (before, word, name) = match expression {
            Expr::Function(function) => {
                let name = function.name.0.last().and_then(|part| part.as_ident());
                let span = name.map_or(Span::empty(), |name| name.span);
                let refusal =
                    unsupported(span, &format!("the function {}", quote(name.map_or("", |name| &name.value))));
                let is_bare = matches!(function.args, sqlparser::ast::FunctionArguments::None);
                return refusal.hint(if is_bare { "for an attribute of this name, use double quotes" } else { "" });
            }
            Expr::ILike { expr, .. } => (Some(expr), "ILIKE", "ILIKE"),
            Expr::SimilarTo { expr, .. } => (Some(expr), "SIMILAR", "SIMILAR TO"),
            Expr::IsTrue(value) | Expr::IsNotTrue(value) => (Some(value), "IS", "IS [NOT] TRUE"),
            Expr::IsFalse(value) | Expr::IsNotFalse(value) => (Some(value), "IS", "IS [NOT] FALSE"),
            Expr::IsUnknown(value) | Expr::IsNotUnknown(value) => (Some(value), "IS", "IS [NOT] UNKNOWN"),
            Expr::IsDistinctFrom(value, _) | Expr::IsNotDistinctFrom(value, _) => {
                (Some(value), "IS", "IS [NOT] DISTINCT FROM")
            }
            Expr::IsJson { expr, .. } => (Some(expr), "IS", "IS JSON"),
            Expr::AnyOp { left, .. } | Expr::Like { expr: left, .. } => (Some(left), "ANY", "ANY"),
            Expr::AllOp { left, .. } => (Some(left), "ALL", "ALL"),
            Expr::In { expr, .. } => (Some(expr), "IN", "IN without a list of values"),
            Expr::AtTimeZone { timestamp, .. } => (Some(timestamp), "AT", "AT TIME ZONE"),
            Expr::Collate { expr, .. } => (Some(expr), "COLLATE", "COLLATE"),
            Expr::CompoundIdentifier(_) => (None, ".", "a name with a dot"),
            Expr::CompoundFieldAccess { .. } => (None, "[", "a subscript or field"),
            Expr::Tuple(_) => (None, "(", "a row of values"),
            Expr::Case { .. } => (None, "CASE", "CASE"),
            Expr::Array(_) => (None, "ARRAY", "ARRAY"),
            Expr::Extract { .. } => (None, "EXTRACT", "EXTRACT"),
            Expr::Substring { .. } => (None, "SUBSTRING", "SUBSTRING"),
            Expr::Position { .. } => (None, "POSITION", "POSITION"),
            Expr::Trim { .. } => (None, "TRIM", "TRIM"),
            Expr::Overlay { .. } => (None, "OVERLAY", "OVERLAY"),
            Expr::Ceil { .. } => (None, "CEIL", "CEIL"),
            Expr::Floor { .. } => (None, "FLOOR", "FLOOR"),
            Expr::UnaryOp { op, .. } => return unsupported(self.find(&op.to_string()), &format!("the operator {op}")),
            _ => (None, "", "this kind of expression"),
        };
        before.and_then(|before| self.lower(before).err()).unwrap_or_else(|| unsupported(self.find(word), name))
    }

    /// The place of the next token that is written `word`, or else of the next token.
    fn find(&self, word: &str) -> Span {
        let ahead = &self.tokens[self.tokens.partition_point(|token| token.span.start < self.reached)..];
        let found = ahead.iter().find(|token| token.token.to_string().eq_ignore_ascii_case(word));
        found.or(ahead.first()).map_or(Span::empty(), |token| token.span)
    }
}

fn comparison(operator: &BinaryOperator) -> Option<Comparison> {
    Some(match operator {
        BinaryOperator::Eq => Comparison::Equal,
        BinaryOperator::NotEq => Comparison::NotEqual,
        BinaryOperator::Lt => Comparison::Less,
        BinaryOperator::LtEq => Comparison::LessOrEqual,
        BinaryOperator::Gt => Comparison::Greater,
        BinaryOperator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

fn typed(constant: Syntax, data_type: &DataType) -> Result<Syntax, Refusal> {
    let span = constant.span;
    let (SqlType { scalar, array }, type_name) =
        SqlType::parse(&data_type.to_string()).map_err(|error| Refusal::at(span, error.message).hint(error.hint))?;
    match constant.form {
        _ if array || scalar.is_any_json() => Err(unsupported(span, &format!("a cast to {}", quote(&type_name)))),
        Form::Number(_) if !scalar.is_number() => {
            Err(unsupported(span, &format!("a cast from a number to {type_name}")))
        }
        Form::Text(_) | Form::Number(_) | Form::Null => {
            Ok(Syntax { span, form: Form::Typed { constant: Box::new(constant), scalar, type_name } })
        }
        _ => Err(unsupported(span, "a cast of anything but a constant")),
    }
}

fn unsupported(span: Span, what: &str) -> Refusal {
    Refusal::at(span, format!("{what} is not supported in a filter"))
}
