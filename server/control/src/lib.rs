//! The control table: which schemas use each table, which sidecars serve them, and what is half built.
//!
//! A table's [`Record`](record::Record) lists its layouts, and each of them restrains the others. A layout is added by
//! [`admission`], before its first sidecar serves, and dropped by [`settle`], once another version has taken over.
//! Each sidecar works out its own [`Stage`] from the record, and acknowledges it in its lease.

mod admission;
mod backfill;
mod erasure;
mod error;
mod layout;
mod lease;
mod member;
mod operator;
mod orders;
mod peers;
mod record;
mod settle;
mod stage;
mod status;
mod storage;

use std::sync::Arc;
use std::time::Duration;

pub use backfill::Clearance;
pub use error::{Error, Result};
pub use layout::Layout;
use leadkey_store::{Store, Text};
pub use lease::Holder;
pub use member::Member;
pub use operator::Patience;
use serde::Deserialize;
pub use stage::Stage;
pub use status::Status;

/// The `[control]` section.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Where the control table is. Default: the backend's Region.
    pub region: Option<String>,
    /// Default: by the backend.
    #[serde(deserialize_with = "leadkey_store::duration::positive")]
    pub poll_interval: Option<Duration>,
}

/// The control table, opened.
pub struct Control {
    pub store: Arc<dyn Store>,
    /// Its deployed name.
    pub name: Text,
    /// Where the tables that it describes are.
    pub items: Arc<dyn Store>,
    pub hosting: Hosting,
    pub poll_interval: Duration,
}

/// It decides when a lease is dead.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hosting {
    DynamoDb,
    /// This process has the engine open, so no other process serves.
    Engine,
    /// Another process has the engine open.
    Remote,
}

/// A deployed table, or all those of one name that tenants have for themselves.
#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    /// With `*` for the tenant.
    pub name: Text,
    /// Differs from that of an earlier table of the same name.
    pub id: String,
    pub is_per_tenant: bool,
    pub has_replicas: bool,
}

impl Hosting {
    pub fn default_poll_interval(self) -> Duration {
        if self == Self::DynamoDb { Duration::from_secs(3) } else { Duration::from_millis(250) }
    }
}

fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(bytes.as_ref()))
}
