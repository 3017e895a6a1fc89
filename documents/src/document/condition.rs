//! A stream's `filter` or `until`, in which `$attribute` stands for a value of the event that made the instance.
//!
//! Each value is put in as one quoted constant of its own type, so it is never read as SQL.

use std::ops::Range;

use tidings_model::{
    Attribute, EventRef, EventType,
    filter::{
        BoundFilter, Filter, FilterError,
        query::{Name, Reader, refusal, write_constant},
    },
};

/// Parts the constants of an instance. No filter can hold it.
const BETWEEN_VALUES: char = '\0';

/// The attributes that a document's conditions name with `$`.
pub(super) struct Variables<'a> {
    pub creator: Option<&'a EventType>,
    pub used: Vec<Attribute>,
}

pub(super) struct Condition {
    /// From its first word to its last, so that it ends in no comment.
    text: String,
    /// Where each variable stands, and which it is.
    holes: Vec<(Range<usize>, usize)>,
    /// A filter that selects what it does for any instance, and fails on no other event.
    pub wide: Option<String>,
}

impl Variables<'_> {
    fn find(&mut self, name: &Name, text: &str, place: Range<usize>) -> Result<usize, FilterError> {
        let refuse = |message: &str, hint: &str| refusal(text, place.clone(), message, hint);
        let creator =
            self.creator.ok_or_else(|| refuse("only a document with for_each has variables", "set for_each"))?;
        let all = creator.attributes();
        let found =
            all.iter().find(|one| one.name() == name.text).or_else(|| all.iter().find(|one| name.fits(one.name())));
        let missing = || refuse(&format!("type {} has no attribute {:?}", creator.name(), name.text), &name.hint(all));
        let attribute = found.ok_or_else(missing)?;
        write_constant("null", attribute, &mut String::new()).map_err(|error| refuse(&error.to_string(), ""))?;
        Ok(self.used.iter().position(|one| one == attribute).unwrap_or_else(|| {
            self.used.push(attribute.clone());
            self.used.len() - 1
        }))
    }
}

/// The constants that `event` gives to the variables. One that its version lacks, or any without an event, is NULL.
pub(super) fn values(variables: &[Attribute], event: Option<&EventRef<'_>>) -> Result<Box<str>, String> {
    let mut values = String::new();
    for planned in variables {
        let mut own = event.into_iter().flat_map(|event| event.event_type.attributes().iter().zip(event.values()));
        let (attribute, json) = own.find(|(one, _)| one.name() == planned.name()).unwrap_or((planned, "null"));
        let start = values.len();
        write_constant(json, attribute, &mut values).map_err(|error| format!("${}: {error}", planned.name()))?;
        if values[start..].contains(BETWEEN_VALUES) {
            return Err(format!("${} holds the character zero", planned.name()));
        }
        values.push(BETWEEN_VALUES);
    }
    Ok(values.into())
}

fn constant(values: &str, variable: usize) -> &str {
    values.split(BETWEEN_VALUES).nth(variable).unwrap_or("NULL")
}

impl Condition {
    /// Reads a condition on events of `event_type`. None if it is blank.
    pub(crate) fn new(
        text: &str,
        event_type: &EventType,
        variables: &mut Variables<'_>,
    ) -> Result<Option<Self>, String> {
        let Some(mut condition) = Self::scan(text, variables).map_err(|error| error.to_string())? else {
            return Ok(None);
        };
        let nulls = values(&variables.used, None)?;
        // It must also fit among those of other instances.
        for (before, after) in [("", ""), ("(", ") OR (false)")] {
            let sample = [before, &condition.filled(&nulls), after].concat();
            let written = |at: usize| condition.written(&nulls, at.saturating_sub(before.len()));
            let find = |place: Range<usize>| written(place.start).start..written(place.end).end;
            Filter::check_filled(&sample, event_type, &condition.text, find).map_err(|error| error.to_string())?;
        }
        condition.wide = condition.without_variables(event_type);
        Ok(Some(condition))
    }

    pub(crate) fn has_variables(&self) -> bool {
        !self.holes.is_empty()
    }

    /// The filter that it is for an instance with these [`values`].
    pub(crate) fn filled(&self, values: &str) -> String {
        let (mut filter, mut at) = (String::new(), 0);
        for (place, variable) in &self.holes {
            filter.extend([&self.text[at..place.start], constant(values, *variable)]);
            at = place.end;
        }
        filter + &self.text[at..]
    }

    pub(crate) fn bind(&self, values: &str, version: &EventType) -> Result<BoundFilter, FilterError> {
        Filter::parse(&self.filled(values))?.bind(version)
    }

    /// Where an offset in the [filled](Self::filled) filter is in the text. Inside a value, that is all of its variable.
    fn written(&self, values: &str, offset: usize) -> Range<usize> {
        let (mut in_text, mut in_filled) = (0, 0);
        for (hole, variable) in &self.holes {
            let start = in_filled + hole.start - in_text;
            if offset <= start {
                break;
            }
            (in_text, in_filled) = (hole.end, start + constant(values, *variable).len());
            if offset < in_filled {
                return hole.clone();
            }
        }
        let at = in_text + offset - in_filled;
        at..at
    }

    fn scan(text: &str, variables: &mut Variables<'_>) -> Result<Option<Self>, FilterError> {
        let mut reader = Reader::new(text)?;
        let (start, mut end, mut holes) = (reader.place().start, None, Vec::new());
        while !reader.ahead(0).is_empty() {
            let mut place = reader.place();
            if reader.take("$") {
                if !reader.is_at_name() || reader.place().start != place.end {
                    return Err(refusal(text, place, "an attribute's name must follow $", "write it like $id"));
                }
                place.end = reader.place().end;
                let variable = variables.find(&reader.name("an attribute")?, text, place.clone())?;
                holes.push((place.start - start..place.end - start, variable));
            } else {
                reader.take(reader.ahead(0));
            }
            end = Some(place.end);
        }
        Ok(end.map(|end| Self { text: text[start..end].into(), holes, wide: None }))
    }

    fn without_variables(&self, event_type: &EventType) -> Option<String> {
        if !self.has_variables() {
            return Some(self.text.clone());
        }
        // Names of the same lengths stand in for the variables, so that each term keeps its place.
        let mut masked = self.text.clone();
        self.holes.iter().for_each(|(place, _)| masked.replace_range(place.clone(), &"_".repeat(place.len())));
        let parsed = Reader::new(&masked).ok()?.expression().ok()?;
        let places = parsed.expr().conjuncts().into_iter().map(|term| term.place());
        let plain = places.filter(|term| !self.holes.iter().any(|(hole, _)| term.contains(&hole.start)));
        let terms = plain.map(|term| format!("({})", &self.text[term]));
        // Without the others, a term could fail on an event that they rule out.
        let terms: Vec<_> = terms.filter(|term| never_fails(term, event_type)).collect();
        (!terms.is_empty()).then(|| terms.join(" AND "))
    }
}

/// A contradiction selects nothing, so `false` covers it unless it can fail.
fn never_fails(term: &str, event_type: &EventType) -> bool {
    let bind = |text: &str| Filter::parse(text).and_then(|filter| filter.bind(event_type)).ok();
    bind("false").zip(bind(&format!("{term} AND NOT {term}"))).is_some_and(|(never, both)| never.covers(&both))
}
