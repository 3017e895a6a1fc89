//! The HTTP routes. Every error is `application/problem+json`.

mod console;
mod diagnosis;
mod documents;
mod gate;
mod metadata;
mod occupancy;
mod openapi;
mod operating;
mod origin;
mod problem;
mod publish;
mod render;
mod republishers;
mod request;
mod roles;
mod route;
mod sources;
mod stream;
mod subscriptions;
mod types;
mod views;

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    extract::{Request, State},
    http::{HeaderValue, StatusCode, Uri, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tidings_model::{Refusal, RefusalCode, wire};

pub use self::origin::{Origin, OriginError};
use self::{
    problem::Problem,
    route::{Need, Route},
};
use crate::{Config, access::Pass, native, network, node::Node, server::Seat};

type Shared = State<Arc<Node>>;
/// Who asks. Only a route that needs a token has it.
type Caller = Extension<Arc<Pass>>;

/// Every route that a broker serves.
fn table() -> Vec<Route> {
    let own = vec![
        Route::get("/v1/types", Need::Token, types::list),
        Route::post("/v1/types", Need::Token, types::apply_xml),
        Route::get("/v1/types/{type}", Need::Token, types::get),
        Route::put("/v1/types/{type}", Need::Token, types::put),
        Route::delete("/v1/types/{type}", Need::Token, types::delete),
        Route::get("/v1/types/{type}/events", Need::Token, stream::subscribe).streaming(),
        Route::post("/v1/types/{type}/events", Need::Token, publish::publish),
        Route::post("/v1/types/{type}/subscribe", Need::Token, stream::subscribe_with_body).streaming(),
        Route::get("/v1/types/{type}/explain", Need::Token, types::explain),
        Route::get("/v1/network", Need::Admin, async |State(node): Shared| Json(node.network.info())),
        Route::get(wire::PATH, Need::Token, client),
        Route::get(network::PATH, Need::Nothing, peer).early(),
    ];
    let parts = [
        own,
        operating::routes(),
        subscriptions::routes(),
        diagnosis::routes(),
        sources::routes(),
        metadata::routes(),
        views::routes(),
        documents::routes(),
        republishers::routes(),
        roles::routes(),
        console::routes(),
    ];
    parts.into_iter().flatten().collect()
}

pub(crate) fn routes(node: Arc<Node>, config: &Config) -> Router {
    let settled = middleware::from_fn_with_state(node.clone(), once_settled);
    let add = |router: Router<_>, Route { path, need, early, streams, handler, .. }| {
        let handler = if early { handler } else { handler.route_layer(settled.clone()) };
        let gate = gate::Gate { node: node.clone(), need, streams };
        router.route(path, handler.route_layer(middleware::from_fn_with_state(gate, gate::admit)))
    };
    table()
        .into_iter()
        .fold(Router::new(), add)
        .fallback(async |uri: Uri| Problem::new(StatusCode::NOT_FOUND, format!("there is no route {}", uri.path())))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes other methods; see the Allow header")
        })
        .layer(middleware::from_fn(occupancy::guard))
        .layer(middleware::from_fn_with_state(origin::Allowed::new(config), origin::guard))
        .layer(middleware::from_fn_with_state(node.clone(), operating::count_refusals))
        .with_state(node)
}

/// A broker that has not yet found the others would wrongly say that their types and sources do not exist.
async fn once_settled(State(node): Shared, request: Request, next: Next) -> Result<Response, Problem> {
    node.network.settled().await.map_err(|error| Refusal::new(RefusalCode::Unavailable, error))?;
    Ok(next.run(request).await)
}

async fn client(State(node): Shared, Extension(pass): Caller, request: Request) -> Response {
    upgrade(node, request, "clients", wire::PROTOCOL, |node, socket| native::serve(node, pass, socket))
}

async fn peer(State(node): Shared, Extension(seat): Extension<Arc<Seat>>, request: Request) -> Response {
    upgrade(node, request, "brokers", network::PROTOCOL, |node, socket| network::accept(node, socket, seat))
}

fn upgrade<F: Future<Output = ()> + Send>(
    node: Arc<Node>,
    mut request: Request,
    users: &str,
    protocol: &'static str,
    serve: impl FnOnce(Arc<Node>, TokioIo<Upgraded>) -> F + Send + 'static,
) -> Response {
    let headers = [
        (header::CONNECTION, HeaderValue::from_static("upgrade")),
        (header::UPGRADE, HeaderValue::from_static(protocol)),
    ];
    let offered = request.headers().get(header::UPGRADE).and_then(|offered| offered.to_str().ok());
    if !offered.is_some_and(|offered| offered.split(',').any(|offered| offered.trim() == protocol)) {
        let detail = format!("this route is for Tidings {users} that upgrade to {protocol}");
        return (headers, Problem::new(StatusCode::UPGRADE_REQUIRED, detail)).into_response();
    }
    node.tasks.clone().spawn(async move {
        // The request holds the connection's seat, so it is kept.
        if let Ok(socket) = hyper::upgrade::on(&mut request).await {
            serve(node, TokioIo::new(socket)).await;
        }
    });
    (StatusCode::SWITCHING_PROTOCOLS, headers).into_response()
}
