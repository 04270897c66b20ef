//! What sidecars say on the fleet's channel, as JSON. A message that a version does not know is ignored.

use leadkey_budget::ShareReport;
use leadkey_store::Text;
use serde::{Deserialize, Serialize};

/// Random for each process.
pub type Sidecar = u64;

#[derive(Serialize, Deserialize)]
pub struct Message {
    pub from: Sidecar,
    pub says: Body,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// The sender has just connected, and wants a beat from everyone.
    Hello,
    /// The sender is alive. On every account not listed it holds an even share and asks for little.
    Beat(Vec<(Text, ShareReport)>),
    /// Each is a cache tag and how many milliseconds to keep it empty.
    Invalidate(Vec<(u64, u32)>),
    /// The sender made more writes than it could pass on, or has erased a tenant.
    InvalidateAll,
    Leave,
}
