//! Leadkey's identity, policy, cache, budgets and execution, with no transport.

mod arrival;
pub mod audit;
mod bind;
pub mod budget;
pub mod cache;
mod call;
mod decoded;
pub mod feed;
pub mod file;
mod gateway;
mod grants;
mod handle;
pub mod identity;
pub mod large;
mod permit;
mod read;
mod respond;
mod route;
mod seal;
mod session;
mod status;
mod tables;
mod watch;
mod write;

pub use cache::Cache;
pub use call::{Call, Freshness, Reply, Source};
pub use gateway::{Gateway, MethodId, Parts};
pub use grants::{grants, is_confinable};
pub use leadkey_error::{Error, Reason, Result};
pub use read::room::ResponseRoom;
pub use seal::Sealer;
pub use status::encode_status;
pub use tables::TableNames;
pub use watch::Stream;
pub use write::upkeep;
