//! Holds each request to what its route [`Need`]s, and gives the handler its [`Caller`](super::Caller).

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{Uri, header},
    middleware::Next,
    response::Response,
};
use percent_encoding::percent_decode_str;

use super::{Need, Problem};
use crate::node::Node;

#[derive(Clone)]
pub(super) struct Gate {
    pub(super) node: Arc<Node>,
    pub(super) need: Need,
    pub(super) streams: bool,
}

pub(super) async fn admit(State(gate): State<Gate>, mut request: Request, next: Next) -> Result<Response, Problem> {
    if gate.need != Need::Nothing {
        let in_url = if gate.streams { take_token(request.uri_mut()) } else { None };
        let token = bearer(&request).or(in_url);
        let pass = gate.node.access.admit(token.as_deref()).await?;
        match gate.need {
            Need::Admin => pass.rights()?.administer("this route")?,
            Need::Monitor => pass.rights()?.monitor()?,
            Need::Token | Need::Nothing => {}
        }
        request.extensions_mut().insert(pass);
    }
    Ok(next.run(request).await)
}

fn bearer(request: &Request) -> Option<String> {
    let (scheme, token) = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().into())
}

/// Takes `access_token` out of the URL, so that no handler sees it.
fn take_token(uri: &mut Uri) -> Option<String> {
    const NAME: &str = "access_token=";
    let (tokens, others): (Vec<_>, Vec<_>) = uri.query()?.split('&').partition(|field| field.starts_with(NAME));
    let token = percent_decode_str(&tokens.first()?[NAME.len()..]).decode_utf8_lossy().into_owned();
    *uri = format!("{}?{}", uri.path(), others.join("&")).parse().ok()?;
    Some(token)
}
