//! Listing, explaining, advertising and withdrawing types, in JSON and in the `<hermes>` XML.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use tidings_model::{
    Attribute, EventType, Explanation, Refusal, SourceName, TypeInfo,
    input::Format,
    wire::Offer,
    xml::{self, Advertisement},
};

use super::{
    Caller, Problem, Shared, publish,
    request::{Body, Name, Parameters, media_types},
};
use crate::{
    access::{Rights, type_info, type_infos},
    advertise::{advertise, subtype, unadvertise},
    node::Node,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Offering {
    #[serde(default)]
    replace: bool,
    source: Option<SourceName>,
    #[serde(rename = "where")]
    predicate: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Withdrawal {
    source: Option<SourceName>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Explaining {
    filter: Option<String>,
}

/// The body of a `PUT`. What a `GET` adds may be sent back.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Definition {
    name: Option<String>,
    attributes: Option<Vec<Attribute>>,
    key: Option<Vec<String>>,
    extends: Option<String>,
    #[serde(default, rename = "version")]
    _version: IgnoredAny,
    #[serde(default, rename = "versions")]
    _versions: IgnoredAny,
    #[serde(default, rename = "advertisements")]
    _advertisements: IgnoredAny,
    #[serde(default, rename = "ancestors")]
    _ancestors: IgnoredAny,
    #[serde(default, rename = "subtypes")]
    _subtypes: IgnoredAny,
    #[serde(default, rename = "conflicts")]
    _conflicts: IgnoredAny,
}

pub(super) async fn list(State(node): Shared, caller: Caller, headers: HeaderMap) -> Result<Response, Problem> {
    let rights = caller.rights()?;
    let types = type_infos(&node, &rights).await;
    Ok(as_xml(&headers, &types).unwrap_or_else(|| Json(json!({ "types": types })).into_response()))
}

pub(super) async fn get(
    State(node): Shared,
    caller: Caller,
    Name(name): Name,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let rights = caller.rights()?;
    let info = type_info(&node, &rights, &name).await?;
    Ok(as_xml(&headers, std::slice::from_ref(&info)).unwrap_or_else(|| Json(info).into_response()))
}

pub(super) async fn explain(
    State(node): Shared,
    caller: Caller,
    Name(name): Name,
    Parameters(Explaining { filter }): Parameters<Explaining>,
) -> Result<Json<Explanation>, Problem> {
    let rights = caller.rights()?;
    Ok(Json(crate::explain::explain(&node, &rights, name, filter).await?))
}

pub(super) async fn put(
    State(node): Shared,
    caller: Caller,
    Name(name): Name,
    Parameters(Offering { replace, source, predicate }): Parameters<Offering>,
    headers: HeaderMap,
    body: Body,
) -> Result<(StatusCode, Json<TypeInfo>), Problem> {
    let rights = caller.rights()?;
    rights.advertise(&name, source.as_ref())?;
    let event_type = match publish::format(&headers, &body.bytes)? {
        Format::Xml => match <[_; 1]>::try_from(xml::read_advertisements(&body.bytes).map_err(Refusal::from)?) {
            Ok([Advertisement::Advertise(event_type)]) => event_type,
            _ => return Err(Problem::invalid("the body must have exactly one <advertise>")),
        },
        _ => from_json(&node, &rights, &name, &body.bytes).await?,
    };
    if event_type.name() != name {
        return Err(Problem::invalid(format!("the body defines {:?}, but the path names {name:?}", event_type.name())));
    }
    rights.extend(&node, &name, event_type.extends()).await?;
    let first = advertise(&node, Offer { event_type, predicate }, source, replace).await?;
    Ok((if first { StatusCode::CREATED } else { StatusCode::OK }, Json(type_info(&node, &rights, &name).await?)))
}

pub(super) async fn delete(
    State(node): Shared,
    caller: Caller,
    Name(name): Name,
    Parameters(Withdrawal { source }): Parameters<Withdrawal>,
) -> Result<StatusCode, Problem> {
    caller.rights()?.advertise(&name, source.as_ref())?;
    unadvertise(&node, name, source).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Carries out each `<advertise>` and `<unadvertise>` of a document in turn, up to the first that is refused.
pub(super) async fn apply_xml(
    State(node): Shared,
    caller: Caller,
    Parameters(Offering { replace, source, predicate }): Parameters<Offering>,
    body: Body,
) -> Result<StatusCode, Problem> {
    let rights = caller.rights()?;
    for advertisement in xml::read_advertisements(&body.bytes).map_err(Refusal::from)? {
        match advertisement {
            Advertisement::Advertise(event_type) => {
                rights.advertise(event_type.name(), source.as_ref())?;
                rights.extend(&node, event_type.name(), event_type.extends()).await?;
                advertise(&node, Offer { event_type, predicate: predicate.clone() }, source.clone(), replace).await?;
            }
            Advertisement::Unadvertise(name) => {
                rights.advertise(&name, source.as_ref())?;
                unadvertise(&node, name, source.clone()).await?;
            }
        }
    }
    Ok(StatusCode::NO_CONTENT)
}

async fn from_json(node: &Arc<Node>, rights: &Rights, name: &str, body: &[u8]) -> Result<EventType, Problem> {
    let definition: Definition = serde_json::from_slice(body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body))
        .map_err(|error| Problem::invalid(format!("cannot read the type's definition: {error}")))?;
    // What a subtype inherits would show in a refusal.
    rights.extend(node, name, definition.extends.as_deref()).await?;
    let (name, key) = (definition.name.as_deref().unwrap_or(name), definition.key.unwrap_or_default());
    match (definition.extends, definition.attributes) {
        (Some(supertype), own) => Ok(subtype(node, &supertype, name, own.unwrap_or_default(), key).await?),
        (None, Some(attributes)) => EventType::new(name, attributes, key).map_err(Problem::invalid),
        (None, None) => Err(Problem::invalid("the type's definition needs \"attributes\" or \"extends\"")),
    }
}

/// The types as XML, if that is what the client asks for first.
fn as_xml(headers: &HeaderMap, types: &[TypeInfo]) -> Option<Response> {
    media_types(headers, header::ACCEPT).next().filter(|first| first.ends_with("/xml"))?;
    let mut body = Vec::new();
    xml::write_advertisements(&Advertisement::of_all(types), &mut body);
    Some(([(header::CONTENT_TYPE, "application/xml")], body).into_response())
}
