//! What a definition means: its streams, its plan and its type. All instances share it.

use std::time::Duration;

use tidings_model::{
    Attribute, EventRef, EventType, OnGap, Span, Timestamp,
    document::Definition,
    filter::query::{Kind, Name},
    suggest,
};
use tidings_views::{Error, Settings};

use super::condition::{Condition, Variables};
use crate::{
    pattern::{self, Plan, Shape},
    xml::{self, Tree},
};

const SETTINGS: [&str; 7] = ["id", "type", "filter", "content", "max", "until", "within"];

pub(super) struct Blueprint {
    pub output: EventType,
    pub plan: Plan,
    pub streams: Vec<Stream>,
    /// The type of `for_each`.
    pub creator: Option<EventType>,
    pub variables: Vec<Attribute>,
    pub remember: Duration,
    pub max_state_bytes: u64,
    pub on_gap: OnGap,
}

pub(super) struct Stream {
    pub id: String,
    pub event_type: EventType,
    pub filter: Option<Condition>,
    /// The attribute that holds each event's XML.
    content: Option<String>,
    pub max: Option<u64>,
    /// It closes after an event that meets this.
    pub last: Option<Condition>,
    pub until: Option<Timestamp>,
    pub within: Option<Duration>,
}

/// Checks a definition's syntax, and gives the names of the types that it reads.
pub fn types(definition: &Definition) -> Result<Vec<String>, Error> {
    let template = xml::parse(&definition.xml).map_err(error)?;
    pattern::check(definition.pattern.as_deref(), definition.select.as_deref()).map_err(error)?;
    let mut names = Vec::from_iter(definition.for_each.clone());
    for element in xml::streams(&template) {
        let name = type_name(element).map_err(|cause| error(element.error(cause)))?;
        if !names.iter().any(|known| known == name) {
            names.push(name.into());
        }
    }
    Ok(names)
}

impl Blueprint {
    pub(crate) fn new(name: &str, definition: &Definition, types: &[EventType]) -> Result<Self, Error> {
        let template = xml::parse(&definition.xml).map_err(error)?;
        let creator = definition.for_each.as_ref().map(|name| find(types, name)).transpose().map_err(Error)?;
        if let Some(keyless) = creator.filter(|creator| creator.key().is_empty()) {
            return Err(Error(format!("for_each needs a type with a key, and {} has none", keyless.name())));
        }
        let (mut variables, mut streams) = (Variables { creator, used: Vec::new() }, Vec::<Stream>::new());
        for element in xml::streams(&template) {
            let stream = Stream::new(element, types, &mut variables).map_err(|cause| error(element.error(cause)))?;
            if streams.iter().any(|other| other.id == stream.id) {
                return Err(error(element.error(format!("two streams are called {:?}; give each an id", stream.id))));
            }
            streams.push(stream);
        }
        let shapes: Vec<_> = streams.iter().map(Stream::shape).collect();
        let (pattern, select) = (definition.pattern.as_deref(), definition.select.as_deref());
        Ok(Self {
            output: EventType::parse(name, "key text, verdict text, match text", &[]).map_err(error)?,
            plan: Plan::new(&template, &shapes, pattern, select).map_err(error)?,
            streams,
            creator: creator.cloned(),
            variables: variables.used,
            remember: definition.remember.unwrap_or(Definition::REMEMBER).0,
            max_state_bytes: definition.max_state_bytes.unwrap_or(Settings::default().max_state_bytes),
            on_gap: definition.on_gap,
        })
    }

    /// The key of the instance that an event of `for_each` is about: one attribute's text, or a JSON array of several.
    pub(crate) fn key(&self, event: &EventRef<'_>) -> String {
        let value =
            |name: &String| member(event, name).map_or("null".into(), |(place, json)| event.as_key(place, json));
        let values: Vec<_> = self.creator.iter().flat_map(EventType::key).map(value).collect();
        match &values[..] {
            [only] if only.starts_with('"') => serde_json::from_str(only).unwrap_or_else(|_| only.to_string()),
            [only] => only.to_string(),
            several => format!("[{}]", several.join(",")),
        }
    }
}

impl Stream {
    fn new(element: &xml::Stream, types: &[EventType], variables: &mut Variables<'_>) -> Result<Self, String> {
        let event_type = find(types, type_name(element)?)?;
        let id = element.attribute("id").unwrap_or(event_type.name());
        let wrong = |setting: &str, cause: String| format!("{setting} of stream {id:?}: {cause}");
        let mut condition = |setting: &str| match element.attribute(setting) {
            Some(text) => Condition::new(text, event_type, variables).map_err(|cause| wrong(setting, cause)),
            None => Ok(None),
        };
        let setting = |name: &str| element.attribute(name).map(str::trim);
        let until = setting("until").map_or(Ok(None), time).map_err(|cause| wrong("until", cause))?;
        let max = setting("max").map(|text| text.parse().map_err(|_| format!("{text:?} is not a number of events")));
        let within = setting("within").map(|text| text.parse::<Span>().map_err(|error| error.to_string()));
        let content = setting("content").map(|name| content(event_type, name));
        Ok(Self {
            id: id.into(),
            event_type: event_type.clone(),
            filter: condition("filter")?,
            content: content.transpose().map_err(|cause| wrong("content", cause))?,
            max: max.transpose().map_err(|cause| wrong("max", cause))?,
            last: if until.is_some() { None } else { condition("until")? },
            until,
            within: within.transpose().map_err(|cause| wrong("within", cause))?.map(|span| span.0),
        })
    }

    /// What an event appends: nothing if its content is NULL.
    pub(crate) fn fragment(&self, event: &EventRef<'_>) -> Result<Option<Tree>, String> {
        let Some(name) = &self.content else { return Ok(Some(xml::of_event(&self.event_type, event))) };
        let json = member(event, name).map_or("null", |(_, json)| json);
        let text: Option<String> = serde_json::from_str(json).map_err(|_| format!("attribute {name:?} is not text"))?;
        let fragment = text.map(|text| xml::parse_fragment(&text)).transpose();
        fragment.map_err(|cause| format!("attribute {name:?}: {cause}"))
    }

    fn shape(&self) -> Shape {
        if self.content.is_some() { Shape::Any } else { Shape::Event(self.event_type.clone()) }
    }
}

/// The type of a stream that has only known settings.
fn type_name(element: &xml::Stream) -> Result<&str, String> {
    let mut names = element.attributes.iter().map(|(name, _)| name.as_str());
    if let Some(unknown) = names.find(|name| !SETTINGS.contains(name) && !name.starts_with("xmlns")) {
        let hint = suggest(unknown, SETTINGS).map(|known| format!("did you mean {known}?"));
        let hint = hint.unwrap_or_else(|| format!("it takes {}", SETTINGS.join(", ")));
        return Err(format!("a stream has no setting {unknown:?}; {hint}"));
    }
    element.attribute("type").ok_or_else(|| "a stream needs a type, such as type='Payment'".into())
}

/// None if an `until` is meant as a filter.
fn time(text: &str) -> Result<Option<Timestamp>, String> {
    let has_year = text.split_once('-').is_some_and(|(year, _)| year.len() == 4 && year.parse::<u16>().is_ok());
    match text.parse::<Timestamp>() {
        Ok(time) => Ok(Some(time)),
        Err(error) if has_year && !text.contains(['=', '<', '>']) => Err(error.to_string()),
        Err(_) if text.parse::<Span>().is_ok() => Err(format!("{text:?} is a length of time; give it as within")),
        Err(_) => Ok(None),
    }
}

fn content(event_type: &EventType, name: &str) -> Result<String, String> {
    let (all, written) = (event_type.attributes(), Name { text: name.into(), quoted: false });
    let found = all.iter().find(|one| one.name() == name).or_else(|| all.iter().find(|one| written.fits(one.name())));
    let found =
        found.ok_or_else(|| format!("{} has no attribute {name:?}; {}", event_type.name(), written.hint(all)))?;
    let is_number = matches!(Kind::of(found), Kind::Int | Kind::BigInt | Kind::Numeric | Kind::Real | Kind::Double);
    if is_number || found.type_name().ends_with("[]") {
        return Err(format!("{name:?} is {}, and XML is held in text", found.type_name()));
    }
    Ok(found.name().into())
}

/// The place and the JSON of an event's attribute.
fn member<'a>(event: &EventRef<'a>, name: &str) -> Option<(usize, &'a str)> {
    let place = event.event_type.attributes().iter().position(|one| one.name() == name)?;
    Some((place, event.values().nth(place)?))
}

fn find<'a>(types: &'a [EventType], name: &str) -> Result<&'a EventType, String> {
    types.iter().find(|one| one.name() == name).ok_or_else(|| format!("there is no type {name:?}"))
}

pub(super) fn error(cause: impl std::fmt::Display) -> Error {
    Error(cause.to_string())
}
