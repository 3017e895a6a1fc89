//! Makes rows of an input's events. Whatever version an event has, its row has the types that the query was planned for.

use std::{collections::HashMap, fmt::Write};

use tidings_model::{
    EventRef, EventType, VersionId,
    filter::query::{refit, write_text, write_time},
};

use crate::{
    Error,
    choose::Value,
    plan::Side,
    row::{BETWEEN_CELLS, Cells, NULL},
};

/// The most versions whose layouts are remembered.
const MAX_VERSIONS: usize = 256;

#[derive(Default)]
pub(crate) struct Intake {
    layouts: HashMap<VersionId, Layout>,
}

/// Where a version has what the query reads, and its own key.
struct Layout {
    cells: Vec<Origin>,
    key: Vec<usize>,
}

#[derive(Clone, Copy)]
enum Origin {
    Same(usize),
    /// It has another type: its places in this version and in the planned one.
    Refitted(usize, usize),
    Missing,
    /// Its places among the variables, and in the planned version.
    Variable(usize, usize),
    Source,
    Type,
    Time,
    Id,
}

impl Intake {
    /// Appends the row of `event`, or with `only_identity` no more than that. Without a `serial`, its identity is its key.
    pub(crate) fn write_row(
        &mut self,
        side: &Side,
        (event, variables): (&EventRef<'_>, &[Value]),
        serial: Option<u64>,
        only_identity: bool,
        out: &mut String,
    ) -> Result<(), Error> {
        if self.layouts.len() > MAX_VERSIONS {
            self.layouts.clear();
        }
        let version = event.event_type;
        let layout = self.layouts.entry(version.version()).or_insert_with(|| Layout::new(side, version));
        let values: Cells<'_> = event.values().collect();
        let value = |place: usize| values.get(place).copied().unwrap_or(NULL);
        match serial {
            Some(serial) => out.push_str(itoa::Buffer::new().format(serial)),
            None => {
                write_scope(side, event, out);
                layout.key.iter().for_each(|&place| out.extend([",", &event.as_key(place, value(place))]));
            }
        }
        for origin in layout.cells.iter().filter(|_| !only_identity) {
            out.push(BETWEEN_CELLS);
            match *origin {
                Origin::Same(place) => out.push_str(value(place)),
                Origin::Refitted(place, planned) => {
                    let (from, to) = (&version.attributes()[place], &side.event_type.attributes()[planned]);
                    refit(value(place), from, to, out).map_err(|cause| {
                        Error(format!(
                            "attribute {:?} of {} has changed from {} to {}, and {cause}; define the query again",
                            to.name(),
                            version.name(),
                            to.type_name(),
                            from.type_name()
                        ))
                    })?;
                }
                Origin::Missing => out.push_str(NULL),
                Origin::Variable(place, planned) => {
                    let variable = variables.get(place).unwrap_or(&Value::Unbound);
                    variable.write(version, &values, &side.event_type.attributes()[planned], out)?;
                }
                Origin::Source => write_text(event.source, out),
                Origin::Type => write_text(version.name(), out),
                Origin::Time => write_time(event.time, out),
                Origin::Id => write!(out, "\"{}\"", event.id).expect("writing to memory does not fail"),
            }
        }
        Ok(())
    }
}

/// Appends what the identities of all keys of the event's source and type begin with. A comma follows it in each.
pub(crate) fn write_scope(side: &Side, event: &EventRef<'_>, out: &mut String) {
    write_text(event.source, out);
    if event.event_type.name() != side.event_type.name() {
        out.push(':');
        write_text(event.event_type.name(), out);
    }
}

impl Layout {
    fn new(side: &Side, version: &EventType) -> Self {
        let (planned, own) = (side.event_type.attributes(), version.attributes());
        let place_of = |name: &str| own.iter().position(|attribute| attribute.name() == name);
        let first_variable = planned.len() - side.variables;
        let origin = |&read: &usize| match planned.get(read).map(|wanted| (wanted, place_of(wanted.name()))) {
            Some(_) if read >= first_variable => Origin::Variable(read - first_variable, read),
            Some((wanted, Some(place))) if own[place] == *wanted => Origin::Same(place),
            Some((_, Some(place))) => Origin::Refitted(place, read),
            Some((_, None)) => Origin::Missing,
            None => [Origin::Source, Origin::Type, Origin::Time, Origin::Id][read - planned.len()],
        };
        let key = if version.key().is_empty() { side.event_type.key() } else { version.key() };
        Self {
            cells: side.read.iter().map(origin).collect(),
            key: key.iter().map(|name| place_of(name).unwrap_or(usize::MAX)).collect(),
        }
    }
}
