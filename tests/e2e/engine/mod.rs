//! What the embedded engine does beyond the suite that every store passes.

mod damage;
mod differential;
mod fixture;
mod history;
mod indexes;
mod recovery;
mod simulation;
mod transactions;
