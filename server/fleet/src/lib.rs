//! Links Leadkey sidecars through Valkey or Redis, to share budgets, cache invalidations and tables' changes.
//!
//! No call waits for the link. Sidecars talk over one channel and each works out its own share, so the server holds
//! nothing but the totals of daily and monthly caps and the leases of readers, and can restart at any time.

mod feed;
mod link;
mod message;
mod settings;
mod shares;
mod spend;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use feed::SharedFeed;
use leadkey_budget::Budgets;
use leadkey_cache::Cache;
use link::Link;
pub use settings::Settings;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// The longest that starting or stopping waits for the server.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Fleet {
    leaving: CancellationToken,
    task: JoinHandle<()>,
}

impl Fleet {
    /// Returns once the other sidecars have been heard, or the server has proved unreachable: it is tried for ever.
    pub async fn join(
        settings: &Settings,
        base: &Path,
        budgets: Arc<Budgets>,
        cache: Arc<Cache>,
    ) -> Result<Self, String> {
        let link = Link::new(settings.client(base)?, settings, budgets, cache);
        let (introduced, leaving) = (link.introduced.clone(), link.leaving.clone());
        let task = tokio::spawn(link.run());
        tokio::time::timeout(PATIENCE, introduced.cancelled()).await.ok();
        Ok(Self { leaving, task })
    }

    /// Sends the last invalidations and spend, and hands this sidecar's shares back.
    pub async fn leave(mut self) {
        self.leaving.cancel();
        if tokio::time::timeout(PATIENCE, &mut self.task).await.is_err() {
            self.task.abort();
        }
    }
}
