//! One broker's state, which every connection shares.

use std::{collections::HashMap, sync::Arc};

use tidings_model::{Refusal, SourceInfo, SourceKind, SourceName, Timestamp};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Config, Error,
    catalog::{Catalog, Draft},
    claim::Claims,
    data_folder::DataFolder,
    delivery::{self, Live},
    health::Health,
    log::{Disk, Log},
    network::Network,
    retention,
    sources::Sources,
    store::Store,
};

pub(crate) struct Node {
    pub(crate) catalog: Catalog,
    pub(crate) sources: Sources,
    pub(crate) claims: Claims,
    pub(crate) live: Live,
    pub(crate) network: Network,
    pub(crate) disk: Arc<Disk>,
    pub(crate) stopping: CancellationToken,
    pub(crate) tasks: TaskTracker,
    /// Last, so that its lock outlives the files.
    pub(crate) folder: DataFolder,
}

impl Node {
    /// Takes the data folder and recovers what is in it. It blocks.
    pub(crate) fn open(config: &Config) -> Result<Arc<Self>, Error> {
        let folder = DataFolder::open(&config.data, config.name.as_deref())?;
        let health = Health::default();
        let store = Store::open(&folder.state, health.clone()).map_err(Error::at(&folder.state))?;
        let catalog = Catalog::load(&store).map_err(Error::at(&folder.state))?;
        let disk = Disk::new(folder.logs.clone(), store, health, retention::segment_bytes(config));
        Ok(Arc::new(Self {
            catalog,
            sources: Sources::open(disk.clone(), &folder.state)?,
            claims: Claims::default(),
            live: Live::default(),
            network: Network::open(config, folder.name.clone())?,
            disk,
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            folder,
        }))
    }

    /// Changes the catalog, and has the subscriptions to the types that changed look at it again.
    pub(crate) async fn change_catalog(
        self: &Arc<Self>,
        change: impl FnOnce(&Self, &mut Draft<'_>) -> Result<(), Refusal> + Send + 'static,
    ) -> Result<(), Refusal> {
        let shared = self.clone();
        blocking(self, move |node| {
            let changed = node.catalog.change(&node.disk.store, |draft| change(node, draft))?;
            changed.iter().for_each(|type_name| delivery::tell_change(&shared, type_name));
            Ok(())
        })
        .await
    }

    /// Records that `log`'s source carries a type. This comes before its first event of that type is appended.
    pub(crate) async fn carry(self: &Arc<Self>, type_name: &str, log: &Log) -> Result<(), Refusal> {
        if self.catalog.entry(type_name).carriers.contains_key(&log.source) {
            return Ok(());
        }
        let (type_name, source, head) = (type_name.to_owned(), log.source.clone(), log.head());
        self.change_catalog(move |_, draft| {
            draft.entry(&type_name).carriers.entry(source).or_insert(head);
            Ok(())
        })
        .await
    }

    /// The sources, by name.
    pub(crate) fn source_infos(&self) -> Vec<SourceInfo> {
        let mut types = HashMap::<SourceName, Vec<String>>::new();
        for (type_name, entry) in self.catalog.entries() {
            let advertisers = entry.advertisements.iter().filter_map(|advertisement| advertisement.source.as_ref());
            for source in advertisers.chain(entry.carriers.keys()) {
                let types = types.entry(source.clone()).or_default();
                if types.last() != Some(&type_name) {
                    types.push(type_name.clone());
                }
            }
        }
        (self.sources.all().iter())
            .map(|source| {
                let (log, tip) = (source.current(), source.current().tip());
                SourceInfo {
                    name: log.source.clone(),
                    kind: source.kind,
                    incarnation: log.incarnation,
                    first: log.oldest() + 1,
                    last: tip.sequence,
                    last_append: Some(tip.time).filter(|time| *time > Timestamp::EPOCH),
                    bytes: source.line.iter().map(|stretch| stretch.log.bytes()).sum(),
                    connected: (source.kind == SourceKind::Database).then(|| self.claims.is_held(&log.source)),
                    types: types.remove(&log.source).unwrap_or_default(),
                }
            })
            .collect()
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
