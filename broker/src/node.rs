//! One broker's state, which every connection shares.

use std::sync::Arc;

use tidings_model::{Refusal, RefusalCode, Timestamp};
use tokio::sync::Semaphore;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Config, Error, Limits,
    access::Access,
    backup::Backups,
    catalog::{Catalog, Draft},
    claim::Claims,
    data_folder::DataFolder,
    delivery::{Live, Trees},
    demand::Demands,
    durable::Durables,
    health::Health,
    holds::Holds,
    intake::Intakes,
    journal,
    latest::Latest,
    listings::Listings,
    log::Disk,
    metadata::Metadata,
    metrics::Outboxes,
    network::Network,
    owned::Owners,
    publish::Forwarded,
    republish::Republishers,
    retention,
    sources::Sources,
    store::Store,
    views::Views,
};

pub(crate) struct Node {
    pub(crate) access: Access,
    pub(crate) catalog: Catalog,
    pub(crate) listings: Listings,
    pub(crate) forwarded: Forwarded,
    pub(crate) sources: Sources,
    pub(crate) claims: Claims,
    pub(crate) owners: Owners,
    pub(crate) durables: Durables,
    pub(crate) demands: Demands,
    pub(crate) holds: Holds,
    pub(crate) intakes: Intakes,
    pub(crate) latest: Latest,
    pub(crate) metadata: Metadata,
    pub(crate) views: Views,
    pub(crate) republishers: Republishers,
    pub(crate) limits: Limits,
    /// One for each further subscription that clients may open.
    pub(crate) vacancies: Arc<Semaphore>,
    pub(crate) backups: Backups,
    pub(crate) outboxes: Outboxes,
    pub(crate) started: Timestamp,
    pub(crate) live: Live,
    pub(crate) trees: Trees,
    pub(crate) network: Network,
    pub(crate) disk: Arc<Disk>,
    pub(crate) stopping: CancellationToken,
    pub(crate) tasks: TaskTracker,
    /// Last, so that its lock outlives the files.
    pub(crate) folder: DataFolder,
}

impl Node {
    /// Takes the data folder and recovers what is in it. It blocks.
    pub(crate) fn open(config: &Config, cancelled: &CancellationToken) -> Result<Arc<Self>, Error> {
        let folder = DataFolder::open(&config.data, config.name.as_deref())?;
        let health = Health::default();
        let store = Store::open(&folder.state, health.clone()).map_err(Error::at(&folder.state))?;
        let disk = Disk::new(folder.logs.clone(), store, health, retention::segment_bytes(config));
        let sources = journal::open(config, &folder, &disk, cancelled)?;
        let catalog = Catalog::load(&disk.store).map_err(Error::at(&folder.state))?;
        Ok(Arc::new(Self {
            access: Access::new(config)?,
            catalog,
            listings: Listings::default(),
            forwarded: Forwarded::default(),
            sources,
            claims: Claims::default(),
            owners: Owners::default(),
            durables: Durables::default(),
            demands: Demands::default(),
            holds: Holds::default(),
            intakes: Intakes::default(),
            latest: Latest::default(),
            metadata: Metadata::default(),
            views: Views::default(),
            republishers: Republishers::default(),
            limits: config.limits,
            vacancies: Arc::new(Semaphore::new(config.limits.subscriptions.min(Semaphore::MAX_PERMITS))),
            backups: Backups::default(),
            outboxes: Outboxes::default(),
            started: Timestamp::now(),
            live: Live::default(),
            trees: Trees::default(),
            network: Network::open(config, folder.name.clone())?,
            disk,
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            folder,
        }))
    }

    /// Changes the catalog, and with it the listings of the types that changed.
    pub(crate) async fn change_catalog<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&Self, &mut Draft<'_>) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let shared = self.clone();
        blocking(self, move |node| {
            node.catalog.change(
                &node.disk.store,
                |draft| change(node, draft),
                |type_name| node.listings.type_changed(&shared, type_name),
            )
        })
        .await
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // Batches that were never dispatched point back at the disk, and would keep its files open.
        self.disk.feed.take();
    }
}

/// Runs `work` where it may block. It is finished even if the caller stops waiting, and shutdown waits for it.
pub(crate) async fn blocking<T: Send + 'static>(node: &Arc<Node>, work: impl FnOnce(&Node) -> T + Send + 'static) -> T {
    let shared = node.clone();
    match node.tasks.spawn_blocking(move || work(&shared)).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and is about to drop this task too.
        Err(_) => std::future::pending().await,
    }
}

/// Finishes a change even if its caller stops waiting, so that memory and the store agree.
pub(crate) async fn to_the_end<T: Send + 'static>(
    node: &Node,
    change: impl Future<Output = Result<T, Refusal>> + Send + 'static,
) -> Result<T, Refusal> {
    let finished = node.tasks.spawn(node.stopping.clone().run_until_cancelled_owned(change)).await;
    finished.ok().flatten().unwrap_or_else(|| Err(Refusal::new(RefusalCode::Unavailable, "the broker is stopping")))
}
