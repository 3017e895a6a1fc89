//! One entry of the table from which the router and the API's description are both made.

use std::sync::Arc;

use axum::{
    handler::Handler,
    http::Method,
    routing::{MethodFilter, MethodRouter, on},
};

use crate::node::Node;

/// What a request must bring to reach a route, on a broker that takes tokens.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Nothing,
    /// A valid token. The handler decides what it allows.
    Token,
    /// An administrator's, or one with a role that may monitor.
    Monitor,
    Admin,
}

pub(super) struct Route {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) need: Need,
    /// It answers before the broker has found the others.
    pub(super) early: bool,
    /// Its token may come in the URL, since an `EventSource` can set no header.
    pub(super) streams: bool,
    pub(super) handler: MethodRouter<Arc<Node>>,
}

impl Route {
    pub(super) fn get<T: 'static>(path: &'static str, need: Need, handler: impl Handler<T, Arc<Node>>) -> Self {
        Self::new(Method::GET, path, need, on(MethodFilter::GET, handler))
    }

    pub(super) fn put<T: 'static>(path: &'static str, need: Need, handler: impl Handler<T, Arc<Node>>) -> Self {
        Self::new(Method::PUT, path, need, on(MethodFilter::PUT, handler))
    }

    pub(super) fn post<T: 'static>(path: &'static str, need: Need, handler: impl Handler<T, Arc<Node>>) -> Self {
        Self::new(Method::POST, path, need, on(MethodFilter::POST, handler))
    }

    pub(super) fn delete<T: 'static>(path: &'static str, need: Need, handler: impl Handler<T, Arc<Node>>) -> Self {
        Self::new(Method::DELETE, path, need, on(MethodFilter::DELETE, handler))
    }

    pub(super) fn early(self) -> Self {
        Self { early: true, ..self }
    }

    pub(super) fn streaming(self) -> Self {
        Self { streams: true, ..self }
    }

    fn new(method: Method, path: &'static str, need: Need, handler: MethodRouter<Arc<Node>>) -> Self {
        Self { method, path, need, early: false, streams: false, handler }
    }
}
