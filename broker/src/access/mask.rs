//! Rewrites the events of one version as a [`Sight`] shows them.

use serde_json::Value;
use tidings_model::{
    EventRef, EventType,
    filter::{BoundFilter, Filter, Row},
};

use super::Sight;

/// What a watch puts before the name of a column, for the value that it had before an update.
const OLD: &str = "old_";

pub(super) struct Mask {
    pub(super) narrow: EventType,
    grants: Vec<Bound>,
    /// Those of the narrow version.
    columns: Vec<Column>,
    /// If any old value is in sight: each attribute's name in JSON, and the place of the value that it had before.
    before: Option<Vec<(String, usize)>>,
}

struct Bound {
    rows: Option<BoundFilter>,
    /// By column.
    shows: Vec<bool>,
}

struct Column {
    json_name: String,
    /// Its place in the whole version.
    place: usize,
    is_old: bool,
    is_key: bool,
}

impl Mask {
    /// None if no grant applies to the version.
    pub(super) fn new(sight: &Sight, version: &EventType) -> Option<Self> {
        let narrow = sight.narrow(version)?;
        let names: Vec<_> = version.attributes().iter().map(|attribute| attribute.name()).collect();
        let places: std::collections::HashMap<_, _> = names.iter().copied().zip(0_usize..).collect();
        let shown = || narrow.attributes().iter().map(|attribute| attribute.name());
        let column = |name: &str| Column {
            json_name: Value::from(name).to_string(),
            place: places[name],
            is_old: name.strip_prefix(OLD).is_some_and(|new| places.contains_key(new)),
            is_key: narrow.key().iter().any(|part| part == name),
        };
        let columns: Vec<_> = shown().map(column).collect();
        // A filter that does not fit this version selects none of it.
        let grants = sight.grants_on(version).filter_map(|grant| {
            let rows = grant.rows.as_deref().map(|rows| Filter::parse(rows)?.bind(version)).transpose().ok()?;
            Some(Bound { rows, shows: shown().map(|name| grant.shows(name)).collect() })
        });
        let grants = grants.collect();
        let earlier = |name: &&str| {
            (Value::from(*name).to_string(), places.get(&*format!("{OLD}{name}")).copied().unwrap_or(places[name]))
        };
        let before = columns.iter().any(|column| column.is_old).then(|| names.iter().map(earlier).collect());
        Some(Self { narrow, grants, columns, before })
    }

    /// Writes the event's data as it appears, if it is in sight. A row on which a grant's filter fails is not.
    ///
    /// An old value shows only if the grant selects the row as it was, too: it may have been somebody else's.
    pub(super) fn write(&self, event: EventRef<'_>, out: &mut String) -> bool {
        let row = Row::new(event);
        let grants: Vec<_> = self.grants.iter().filter(|grant| grant.selects(&row)).collect();
        if grants.is_empty() {
            return false;
        }
        let (values, mut earlier) = (event.values().collect::<Vec<_>>(), String::new());
        let value = |place: usize| values.get(place).copied().unwrap_or("null");
        let old_grants: Vec<_> = self.before.as_ref().map_or_else(Vec::new, |before| {
            write_object(before.iter().map(|(name, place)| (&**name, value(*place))), &mut earlier);
            let row = Row::new(EventRef { data: earlier.as_bytes(), ..event });
            grants.iter().copied().filter(|grant| grant.selects(&row)).collect()
        });
        let members = self.columns.iter().enumerate().map(|(nth, column)| {
            let is_shown = if column.is_old { &old_grants } else { &grants }.iter().any(|grant| grant.shows[nth]);
            (&*column.json_name, if is_shown { value(column.place) } else { "null" })
        });
        write_object(members, out);
        true
    }

    /// Writes the event's key, with every other attribute null.
    pub(super) fn write_key(&self, event: EventRef<'_>, out: &mut String) {
        let value = |column: &Column| column.is_key.then(|| event.values().nth(column.place)).flatten();
        write_object(self.columns.iter().map(|column| (&*column.json_name, value(column).unwrap_or("null"))), out);
    }
}

impl Sight {
    /// One event's version and data as they appear, if it is in sight.
    pub(crate) fn show(&self, event: EventRef<'_>) -> Option<(EventType, String)> {
        let (mask, mut data) = (Mask::new(self, event.event_type)?, String::new());
        mask.write(event, &mut data).then_some((mask.narrow, data))
    }
}

impl Bound {
    fn selects(&self, row: &Row<'_>) -> bool {
        self.rows.as_ref().is_none_or(|rows| rows.matches(row).unwrap_or(false))
    }
}

fn write_object<'a>(members: impl Iterator<Item = (&'a str, &'a str)>, out: &mut String) {
    out.clear();
    out.push('{');
    for (nth, (name, value)) in members.enumerate() {
        out.extend([if nth > 0 { "," } else { "" }, name, ":", value]);
    }
    out.push('}');
}
