//! What operators do to Leadkey's tables.

mod error;
mod export;
mod iam;
mod item_file;
mod job;
mod json_stream;
mod load;
mod maintenance;
mod manifest;
mod objects;
mod progress;
mod sample;
mod tables;
mod tenant;

pub use error::{Error, Result};
pub use export::{Exported, export};
pub use iam::{Iam, Role};
pub use job::{Checkpoint, Job, Limits, Rate, Round, Sweep, TableLimits, Usage};
pub use load::{Loaded, load};
pub use maintenance::{
    Finding, Kind, Located, Maintenance, Problem, Repaired, Report, Severity, Tally, audit_sample, id_format,
};
pub use objects::Offloaded;
pub use progress::Progress;
pub use sample::sample;
pub use tables::{
    Blueprint, CheckedIndexes, EmulatorTables, Plan, Provision, Step, Wanted, apply, check, cloudformation, terraform,
};
pub use tenant::{Census, Erased, ErasedHistory, TableCensus, Tenant};
