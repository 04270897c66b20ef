//! Where erased items can live on: in the caches of running sidecars, and in history and backups.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Error, Result};
use humantime::format_duration;
use leadkey_cache::INDEX_LAG;
use leadkey_schema::{Method, Operation};
use serde::Serialize;

use crate::backend::Backend;
use crate::config::{self, Config};
use crate::project::Project;

#[derive(Serialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub enum Caches {
    /// No method is cached, or no sidecar has the engine open.
    Empty,
    Cleared,
    /// Those that are linked. Any other is bounded by the lifetime.
    ClearedOverTheLink {
        sidecars: usize,
        lifetime_seconds: f64,
    },
    NotReached {
        lifetime_seconds: f64,
    },
}

pub async fn clear_caches(project: &Project, backend: &Backend) -> Result<Caches> {
    let cached = || project.schema.methods.iter().filter_map(|method| Some((method, method.cache?)));
    let lifetime = if backend.engine.is_none() { cached().map(|(_, cache)| cache.lifetime()).max() } else { None };
    let Some(lifetime_seconds) = lifetime.map(|lifetime| lifetime.as_secs_f64()) else { return Ok(Caches::Empty) };
    let clear = async || match (&backend.remote, &project.config.fleet) {
        (Some(engine), _) => Ok(engine.clear_caches().await.map(|()| Caches::Cleared)?),
        (None, Some(fleet)) => {
            let sidecars = leadkey_fleet::clear_caches(fleet, &project.config.base).await.map_err(Error::msg)?;
            anyhow::Ok(Caches::ClearedOverTheLink { sidecars, lifetime_seconds })
        }
        (None, None) => Ok(Caches::NotReached { lifetime_seconds }),
    };
    let clear_twice = async {
        let caches = clear().await?;
        let reads_an_index = |method: &Method| match &method.operation {
            Operation::List(list) => list.index.is_some(),
            operation => matches!(operation, Operation::Search(_)),
        };
        if matches!(caches, Caches::NotReached { .. }) || !cached().any(|(method, _)| reads_an_index(method)) {
            return Ok(caches);
        }
        // An index that had not caught up may have filled a cache again.
        tokio::time::sleep(INDEX_LAG).await;
        clear().await
    };
    clear_twice
        .await
        .with_context(|| format!("the caches were not cleared, and can show the items for {}", span(lifetime_seconds)))
}

pub fn remaining_copies(config: &Config) -> Result<String> {
    Ok(match config.backend()? {
        config::Backend::Embedded(..) => {
            "The engine's files hold the erased items until they are compacted, which has no set time, and earlier \
             backups and exports until you delete them."
                .into()
        }
        config::Backend::DynamoDb(_) | config::Backend::Emulator(_) => {
            "Streams hold the erased items for 24 hours, point-in-time recovery for up to 35 days, and backups and \
             exports until you delete them."
                .into()
        }
    })
}

fn span(seconds: f64) -> impl fmt::Display {
    format_duration(Duration::from_secs(seconds.ceil() as u64))
}

impl fmt::Display for Caches {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => write!(out, "No cache holds them."),
            Self::Cleared => write!(out, "The sidecar's cache was cleared."),
            Self::ClearedOverTheLink { sidecars, lifetime_seconds } => write!(
                out,
                "{sidecars} sidecars were told over the fleet link to clear their caches. One that is cut off from it \
                 can show the items until it reconnects, and for at most {}.",
                span(*lifetime_seconds)
            ),
            Self::NotReached { lifetime_seconds } => write!(
                out,
                "With no fleet link, running sidecars can show the items from their caches for {}. SIGHUP ends that at once.",
                span(*lifetime_seconds)
            ),
        }
    }
}
