//! Between SQL and RDF: what a variable is bound to, and the terms that a row of `VALUES` gives.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use tidings_metadata::{
    Graph,
    oxrdf::{Literal, Term, vocab::xsd},
};
use tidings_model::{
    Attribute, EventType,
    filter::query::{Kind, refit, write_text},
};

use crate::{Error, row::NULL};

static ANY_JSON: LazyLock<Attribute> = LazyLock::new(|| Attribute::new("any", "jsonb").expect("jsonb is built in"));

/// What a variable is bound to. Its form in JSON is stored.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Value {
    Unbound,
    Source(String),
    /// The attribute of this name, whose value each event gives.
    Column(String),
    Text(String),
    /// In JSON.
    Number(String),
    Boolean(bool),
}

impl Value {
    pub(super) fn of(term: Option<&Term>, graph: &Graph) -> Self {
        match term {
            None => Self::Unbound,
            Some(Term::Literal(literal)) => Self::of_literal(literal),
            Some(term) => match (graph.source_of(term), graph.attribute_of(term), term) {
                (Some(source), ..) => Self::Source(source),
                (_, Some((_, name)), _) => Self::Column(name),
                (.., Term::NamedNode(node)) => Self::Text(node.as_str().into()),
                _ => Self::Text(term.to_string()),
            },
        }
    }

    fn of_literal(literal: &Literal) -> Self {
        let (text, datatype) = (literal.value(), literal.datatype());
        let numbers = [xsd::INTEGER, xsd::DECIMAL, xsd::DOUBLE, xsd::FLOAT, xsd::INT, xsd::LONG, xsd::SHORT];
        if datatype == xsd::BOOLEAN {
            return Self::Boolean(matches!(text, "true" | "1"));
        }
        match text.parse::<f64>() {
            Ok(number) if number.is_finite() && numbers.contains(&datatype) => {
                // RDF also writes +1, 01 and .5.
                let is_json = text.parse::<serde_json::Number>().is_ok();
                Self::Number(if is_json { text.into() } else { number.to_string() })
            }
            _ => Self::Text(text.into()),
        }
    }

    pub(super) fn column(&self) -> Option<&str> {
        if let Self::Column(name) = self { Some(name) } else { None }
    }

    /// As `bindings` has it.
    pub(super) fn shown(&self) -> serde_json::Value {
        match self {
            Self::Unbound => serde_json::Value::Null,
            Self::Source(text) | Self::Column(text) | Self::Text(text) => text.as_str().into(),
            Self::Number(json) => serde_json::from_str(json).unwrap_or_default(),
            Self::Boolean(truth) => (*truth).into(),
        }
    }

    /// Appends it as a value of `planned`, for an event that has this version and these values.
    pub(crate) fn write(
        &self,
        version: &EventType,
        values: &[&str],
        planned: &Attribute,
        out: &mut String,
    ) -> Result<(), Error> {
        let mut text = String::new();
        let (json, own) = match self {
            Self::Unbound => (NULL, planned),
            Self::Column(name) => {
                let found = version.attributes().iter().zip(values).find(|(one, _)| one.name() == name);
                found.map_or((NULL, planned), |(own, json)| (*json, own))
            }
            Self::Source(own) | Self::Text(own) => {
                write_text(own, &mut text);
                (text.as_str(), &*ANY_JSON)
            }
            Self::Number(json) => (json.as_str(), &*ANY_JSON),
            Self::Boolean(truth) => (if *truth { "true" } else { "false" }, &*ANY_JSON),
        };
        if matches!(self, Self::Column(_)) && own.type_name() == planned.type_name() {
            out.push_str(json);
            return Ok(());
        }
        refit(json, own, planned, out).map_err(|cause| {
            let (name, type_name, bound) = (planned.name(), planned.type_name(), self.shown());
            Error(format!(
                "{name} is planned as {type_name} and now bound to {bound}, and {cause}; define the query again"
            ))
        })
    }
}

/// The term for a value of `column`; none for NULL.
pub(super) fn term(column: &Attribute, json: &str) -> Option<Term> {
    let text = serde_json::from_str::<String>(json).unwrap_or_else(|_| json.into());
    let (kind, type_name) = (Kind::of(column), column.type_name());
    let datatype = match kind {
        _ if json == NULL => return None,
        Kind::Int | Kind::BigInt => xsd::INTEGER,
        // A decimal of SPARQL has no NaN, and only 18 places.
        Kind::Numeric if !json.starts_with('"') && json.len() <= 19 => xsd::DECIMAL,
        Kind::Numeric | Kind::Real | Kind::Double => {
            return Some(Literal::new_typed_literal(text.replace("Infinity", "INF"), xsd::DOUBLE).into());
        }
        _ if type_name == "boolean" => xsd::BOOLEAN,
        _ if type_name == "date" => xsd::DATE,
        _ if type_name.starts_with("timestamp") && !type_name.ends_with("[]") => xsd::DATE_TIME,
        _ => xsd::STRING,
    };
    Some(Literal::new_typed_literal(text, datatype).into())
}
