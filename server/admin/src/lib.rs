//! What operators do to Leadkey's tables.

mod error;
mod item_file;
mod load;
mod tables;

pub use error::{Error, Result};
pub use load::load;
pub use tables::{Step, apply, check, plan};
