//! Where erased items can live on: in indexes that lag, and in history and backups.

use std::time::Duration;

use anyhow::Result;
use leadkey_cache::INDEX_LAG;
use leadkey_schema::{Method, Schema};

use crate::config::{Backend, Config};

/// A stream keeps its changes for a day, and trims them some time after.
const STREAM_HISTORY: Duration = Duration::from_hours(48);

/// An index that had not caught up could fill a cache again, after the end of the erasure has cleared it.
pub async fn outlast_indexes<'a>(schemas: impl IntoIterator<Item = &'a Schema>) {
    let caches_an_index = |method: &Method| method.cache.is_some() && method.operation.index().is_some();
    if schemas.into_iter().flat_map(|schema| &schema.methods).any(caches_an_index) {
        tokio::time::sleep(INDEX_LAG).await;
    }
}

/// How long a watch could replay a change.
pub fn history(config: &Config) -> Result<Duration> {
    Ok(match config.backend()? {
        Backend::Embedded(_, settings) => settings.history + Duration::from_hours(1),
        Backend::DynamoDb(_) | Backend::Emulator(_) => STREAM_HISTORY,
    })
}

pub fn remaining_copies(config: &Config) -> Result<&'static str> {
    Ok(match config.backend()? {
        Backend::Embedded(..) => {
            "The engine's files hold the erased items until they are compacted, which has no set time, and earlier \
             backups and exports until you delete them."
        }
        Backend::DynamoDb(_) | Backend::Emulator(_) => {
            "Streams hold the erased items for 24 hours, point-in-time recovery for up to 35 days, and backups and \
             exports until you delete them."
        }
    })
}
