//! Which web pages may use the API. A browser sends some requests without asking first, so withholding the CORS headers
//! is not enough: a request from any other page is refused before it reaches a route.
//!
//! A page can also pass for the broker's own, by making its host's name lead here (DNS rebinding). It still has no token
//! and cannot match a certificate. A broker with neither therefore answers only to names that no stranger controls.

use std::{net::IpAddr, str::FromStr, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};
use tidings_client::transport::Endpoint;
use tidings_model::wire;

use super::Problem;
use crate::{Config, network};

/// These tell a page nothing, since a browser cannot ask for the upgrades.
const FOR_ANY_HOST: [&str; 4] = ["/healthz", "/readyz", wire::PATH, network::PATH];

pub(super) struct Allowed {
    origins: Vec<Origin>,
    /// Besides addresses and `localhost`. None if any will do.
    hosts: Option<Vec<String>>,
    /// Names without a dot too, such as those of containers.
    short_hosts: bool,
}

/// The origin of web pages, such as `https://app.example.com`, or `*` for all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin(String);

/// Text that is no [`Origin`].
#[derive(Debug, thiserror::Error)]
#[error("{0}; write an origin like https://app.example.com or http://localhost:3000, or * for every page")]
pub struct OriginError(&'static str);

impl FromStr for Origin {
    type Err = OriginError;

    /// Brings the text into the form that browsers send.
    fn from_str(text: &str) -> Result<Self, OriginError> {
        let text = text.trim().to_ascii_lowercase();
        if text == "*" {
            return Ok(Self(text));
        }
        let require = |holds: bool, otherwise| if holds { Ok(()) } else { Err(OriginError(otherwise)) };
        require(text.is_ascii(), "a host outside ASCII must be given in its xn-- form")?;
        require(!text.contains('*'), "* cannot stand for a part of an origin")?;
        let uri: Uri = text.parse().map_err(|_| OriginError("it is not a URL"))?;
        let (Some(scheme), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(OriginError("it lacks a scheme or a host"));
        };
        require(!text.contains(['?', '#', '@']) && uri.path() == "/", "it has more than a scheme, a host and a port")?;
        let host = authority.host();
        require(!host.is_empty(), "it lacks a host")?;
        require(authority.port_u16().is_some() || authority.as_str() == host, "its port is not a number up to 65535")?;
        Ok(Self(match (scheme, authority.port_u16()) {
            (_, None) | ("http", Some(80)) | ("https", Some(443)) => format!("{scheme}://{host}"),
            (_, Some(port)) => format!("{scheme}://{host}:{port}"),
        }))
    }
}

impl Allowed {
    pub(super) fn new(config: &Config) -> Arc<Self> {
        let origins = config.allow_origins.clone();
        let urls = config.public_url.iter().chain(origins.iter().map(|Origin(origin)| origin));
        let named = urls.filter_map(|url| Endpoint::parse(url).ok()).map(|endpoint| plain(endpoint.host()));
        let hosts = named.chain(config.allow_hosts.iter().map(|host| plain(host))).collect();
        let any = config.takes_tokens() || config.tls.is_some() || origins.iter().any(|Origin(origin)| origin == "*");
        Arc::new(Self { origins, hosts: (!any).then_some(hosts), short_hosts: config.insecure })
    }

    fn has_host(&self, header: &HeaderValue) -> bool {
        let Some(hosts) = &self.hosts else { return true };
        let Ok(host) = Authority::try_from(header.as_bytes()).map(|authority| plain(authority.host())) else {
            return false;
        };
        host.parse::<IpAddr>().is_ok()
            || host.rsplit('.').next() == Some("localhost")
            || (self.short_hosts && !host.contains('.'))
            || hosts.contains(&host)
    }

    fn has_origin(&self, origin: &HeaderValue) -> bool {
        self.origins.iter().any(|Origin(allowed)| allowed == "*" || allowed == origin)
    }
}

pub(super) async fn guard(State(allowed): State<Arc<Allowed>>, request: Request, next: Next) -> Response {
    if let Some(host) = request.headers().get(header::HOST)
        && !FOR_ANY_HOST.contains(&request.uri().path())
        && !allowed.has_host(host)
    {
        let detail = format!("a broker without a secret does not answer to the name {host:?}; see its --allow-host");
        return Problem::new(StatusCode::FORBIDDEN, detail).into_response();
    }
    let mut response = match request.headers().get(header::ORIGIN).cloned() {
        None if is_embedded_elsewhere(request.headers()) => {
            Problem::new(StatusCode::FORBIDDEN, "other pages may not embed what this broker serves").into_response()
        }
        None => next.run(request).await,
        Some(origin) if allowed.has_origin(&origin) || is_own(&origin, request.headers()) => {
            let mut response = match preflight(&request) {
                Some(answer) => answer,
                None => next.run(request).await,
            };
            response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            response.headers_mut().insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
            response
        }
        Some(origin) => {
            let detail = format!("pages from {origin:?} may not use this broker; see its --allow-origin");
            Problem::new(StatusCode::FORBIDDEN, detail).into_response()
        }
    };
    response.headers_mut().append(header::VARY, HeaderValue::from_static("origin"));
    response
}

fn plain(host: &str) -> String {
    host.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase()
}

/// A browser sends no `Origin` for an image, a script or a frame. A link that the user follows is no such request.
fn is_embedded_elsewhere(headers: &HeaderMap) -> bool {
    headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site" || site == "same-site")
        && headers.get("sec-fetch-dest").is_some_and(|destination| destination != "document")
}

/// The scheme is not compared, since a proxy may have ended TLS.
fn is_own(origin: &HeaderValue, headers: &HeaderMap) -> bool {
    let authority = ["http://", "https://"].iter().find_map(|scheme| origin.as_bytes().strip_prefix(scheme.as_bytes()));
    authority.zip(headers.get(header::HOST)).is_some_and(|(ours, host)| ours.eq_ignore_ascii_case(host.as_bytes()))
}

/// Grants whatever is asked, so that the page can read the route's own refusal of a wrong method or path.
fn preflight(request: &Request) -> Option<Response> {
    let asked = request.headers();
    let method = asked.get(header::ACCESS_CONTROL_REQUEST_METHOD).filter(|_| request.method() == Method::OPTIONS)?;
    let mut granted = HeaderMap::new();
    granted.insert(header::ACCESS_CONTROL_ALLOW_METHODS, method.clone());
    for names in asked.get_all(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        granted.append(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    granted.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    Some((StatusCode::NO_CONTENT, granted).into_response())
}
