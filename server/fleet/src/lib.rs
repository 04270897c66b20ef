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
use message::{Body, Message};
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

/// For a command: tells every linked sidecar to clear its cache, and gives how many were listening.
pub async fn clear_caches(settings: &Settings, base: &Path) -> Result<usize, String> {
    let (client, message) = (settings.client(base)?, Message { from: fastrand::u64(..), says: Body::InvalidateAll });
    let message = serde_json::to_vec(&message).map_err(|error| error.to_string())?;
    let publish = async {
        let mut server = client.get_multiplexed_async_connection().await?;
        redis::cmd("PUBLISH").arg(&settings.name).arg(message).query_async(&mut server).await
    };
    let published = tokio::time::timeout(5 * PATIENCE, publish).await.or(Err("the fleet link gives no answer"))?;
    published.map_err(|error: redis::RedisError| format!("the fleet link is down: {error}"))
}
