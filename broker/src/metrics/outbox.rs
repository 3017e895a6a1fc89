//! The backlog of the databases that this process drains. The database is asked at each scrape, on a connection of its
//! own, so the figures are right while the adapter is stuck too.

use std::{sync::Arc, time::Duration};

use axum::{Router, extract::State, http::StatusCode, routing::get};
use futures_util::future::join_all;
use tidings_pg_adapter::{Database, Status};
use tokio::{net::TcpListener, sync::Mutex, time::timeout};

use super::page::{Page, flag};

const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Default)]
pub(crate) struct Outboxes(parking_lot::Mutex<Vec<Arc<Outbox>>>);

struct Outbox {
    database: Database,
    /// Scrapes take turns, so that they never use more than one of the database's connections.
    turn: Mutex<()>,
}

/// Serves `/metrics`, `/healthz` and `/readyz` for an adapter that runs without a broker, for as long as it is awaited.
/// It takes no token. It is ready while the database answers.
pub async fn serve_adapter_metrics(listener: TcpListener, database: Database) -> std::io::Result<()> {
    let metrics = async |State(outbox): State<Arc<Outbox>>| {
        let mut page = Page::default();
        outbox.write(outbox.status().await, &mut page);
        page
    };
    let ready = async |State(outbox): State<Arc<Outbox>>| match outbox.status().await {
        Some(_) => (StatusCode::OK, "ok\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, "the database does not give its status\n"),
    };
    let routes = Router::new().route("/metrics", get(metrics)).route("/readyz", get(ready));
    axum::serve(listener, routes.route("/healthz", get(async || "ok\n")).with_state(Outbox::new(database))).await
}

impl Outboxes {
    pub(crate) fn watch(&self, database: Database) {
        let mut all = self.0.lock();
        // Two series with the same labels would spoil the whole scrape.
        if all.iter().all(|other| other.database.to_string() != database.to_string()) {
            all.push(Outbox::new(database));
        }
    }

    /// Asks every database, and gives what adds their answers to a page.
    pub(super) async fn ask(&self) -> impl FnOnce(&mut Page) + use<> {
        let all = self.0.lock().clone();
        let statuses = join_all(all.iter().map(|outbox| outbox.status())).await;
        move |page: &mut Page| all.iter().zip(statuses).for_each(|(outbox, status)| outbox.write(status, page))
    }
}

impl Outbox {
    fn new(database: Database) -> Arc<Self> {
        Arc::new(Self { database, turn: Mutex::default() })
    }

    async fn status(&self) -> Option<Status> {
        let asking = async {
            let _turn = self.turn.lock().await;
            tidings_pg_adapter::status(&self.database, PATIENCE).await
        };
        let answer = timeout(PATIENCE, asking).await.ok()?;
        answer.inspect_err(|error| tracing::debug!("{}: cannot read the status: {error}", self.database)).ok()
    }

    fn write(&self, status: Option<Status>, page: &mut Page) {
        let database = self.database.to_string();
        let up = page.family("tidings_outbox_up", "Whether the database gave its status.");
        up.add(&[("database", &database)], flag(status.is_some()));
        let Some(status) = status else { return };
        let mut add = |name, help, value| {
            page.family(name, help).add(&[("database", &database), ("source", &status.source)], value);
        };
        add("tidings_outbox_adapter_connected", "Whether an adapter holds it.", flag(status.adapter_connected));
        add("tidings_outbox_backlog_events", "Committed events that no broker has.", status.backlog_events as f64);
        add("tidings_outbox_backlog_seconds", "The age of the oldest of them.", status.backlog_age.as_secs_f64());
        add("tidings_outbox_bytes", "The outbox on disk.", status.outbox_bytes as f64);
    }
}
