//! Compiles annotated `.proto` files into checked plans. All that can be decided before a call is decided here.

pub mod codec;
mod compile;
mod entity;
pub mod etag;
pub mod expr;
mod fault;
mod former;
#[doc(hidden)]
pub mod fuzzing;
mod key;
mod key_spellings;
mod options;
mod plan;
mod problem;
mod redaction;
mod restraint;
mod schema;
mod source;
mod spelling;
pub mod template;
mod tenant;
pub mod types;

pub use compile::is_resource_name;
pub use entity::{Entity, EntityId, Fit, Recognized, Tenancy, oldest_expiry};
pub use fault::{Blame, Fault};
pub use former::{Former, MOVED_AWAY, MOVED_IN, Part, Phase};
pub use key::{Key, Parts, Shards};
pub use key_spellings::Spelling;
pub use plan::*;
pub use problem::{Problem, Problems};
pub use redaction::{Redaction, redacted};
pub use restraint::{HeldBack, Restraint};
pub use schema::{
    CONTROL_KEY, CONTROL_TABLE, CONTROL_TTL, HOUSEKEEPING_KEY, RECEIPTS_TABLE, RECEIPTS_TTL, Schema, Table,
    control_table,
};
pub use source::BUNDLED;
pub use spelling::json::parse as parse_json;
pub use tenant::{check_tenant, tenant_of};
