//! Preparing an emulator that other code uses too, whose tables must stay as that code made them.

use std::collections::BTreeSet;

use leadkey_store::{TableAdmin, Text};
use parking_lot::Mutex;

use super::{Action, Plan, Wanted};
use crate::{Error, Result};

/// Remembers the tables that it created, which are the only ones that it changes.
#[derive(Default)]
pub struct EmulatorTables {
    created: Mutex<BTreeSet<Text>>,
}

impl EmulatorTables {
    /// Creates the tables that are missing, and says what it did and what it left undone.
    pub async fn prepare(&self, admin: &dyn TableAdmin, mut wanted: Vec<Wanted>) -> Result<Vec<String>> {
        // Test suites drop their tables, and emulators have no backups.
        for table in &mut wanted {
            (table.provision.deletion_protection, table.provision.recovery_days) = (Some(false), Some(0));
        }
        let mut plan = Plan::new(admin, &wanted).await?;
        let (mut notes, mut missing) = (Vec::new(), Vec::new());
        plan.steps.retain(|step| {
            let is_ours = self.created.lock().contains(&step.table);
            match &step.action {
                Action::CreateTable { .. } | Action::Wait { .. } => return true,
                Action::AddIndex { .. } if is_ours => return true,
                _ if is_ours && step.adds_stream() => return true,
                Action::AddIndex { .. } => {
                    missing.push(format!("{step}: `dev` changes only the tables that it created"))
                }
                _ if step.adds_stream() => {
                    notes.push(format!("table `{}` has no stream, so its watches will fail", step.table));
                }
                // Leadkey hides expired items in any case, and TTL would delete them from under the other code.
                Action::Change { .. } | Action::EnableTtl { .. } => {}
            }
            false
        });
        if !missing.is_empty() {
            return Err(Error::Mismatch(missing));
        }
        for step in &plan.steps {
            step.take(admin).await?;
            if let Action::CreateTable { .. } = step.action {
                self.created.lock().insert(step.table.clone());
                notes.push(format!("created table `{}`", step.table));
            }
        }
        Ok(notes)
    }
}
