//! What a write means. Nothing here waits, or reaches a store, a clock or a source of randomness.
//!
//! ```text
//! plan + request + stored item --evaluate--> the item after, the values used, or a refusal
//! before + after + values used --diff--> the store's request
//! ```
//!
//! `evaluate` is the only definition of a step. `blind` is a shortcut for an item that has not been read, and
//! [`Transaction::plan`] puts the steps together and says what its caller must do next.

mod apply;
pub mod bind;
mod blind;
mod candidates;
mod commit;
mod diff;
pub mod digest;
mod draft;
mod evaluate;
pub mod guard;
mod held_back;
mod indexes;
mod input;
mod invocation;
mod items;
mod large;
mod mask;
mod overlay;
pub mod receipt;
pub mod respond;
mod spell;
pub mod stored;
mod transaction;
mod unique;
mod values;

pub use candidates::Candidates;
pub use commit::{Action, Commit, Returned};
pub use input::{Generator, Instance};
pub use invocation::{Invocation, Tables, check_field_scopes, lacks_scope};
pub use items::Items;
pub use large::{LargeValue, Packer, Unpacked};
pub use transaction::{Next, Reads, Transaction};
