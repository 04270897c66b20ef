//! The order of a call, from its token to its reply, with no transport.
//!
//! The modules form layers, and none imports one above it: `gateway`, then `read`, `write` and `watch`, then
//! `handle`, then `context`, which joins a call's `permit` to the gateway's `services`.

mod arrival;
pub mod audit;
mod call;
mod context;
mod gateway;
mod handle;
mod item_locks;
mod large;
pub mod memory;
mod permit;
mod read;
mod respond;
mod route;
mod services;
mod session;
mod status;
pub mod tenure;
mod watch;
mod write;

pub use call::{CacheStatus, Call, Freshness, MethodId, Reply};
pub use gateway::{Calls, Gateway};
pub use services::{LargeValues, Parts};
pub use status::encode_status;
pub use watch::Stream;
