//! Preparing an emulator that other code uses too, whose tables must stay as that code made them.

use std::collections::BTreeMap;

use leadkey_store::{TableAdmin, Text};
use parking_lot::Mutex;

use super::{Action, Plan, Wanted};
use crate::{Error, Result};

/// Remembers the tables that it created, which are the only ones that it changes.
#[derive(Default)]
pub struct EmulatorTables {
    /// The id of each, by its name.
    created: Mutex<BTreeMap<Text, String>>,
}

impl EmulatorTables {
    /// Creates the tables that are missing, and says what it did and what it left undone.
    ///
    /// `identify` gives a table's id, which changes when other code drops the table and makes its own of that name.
    pub async fn prepare(
        &self,
        admin: &dyn TableAdmin,
        identify: impl AsyncFn(&str) -> leadkey_store::Result<String>,
        mut wanted: Vec<Wanted>,
    ) -> Result<Vec<String>> {
        // Test suites drop their tables, and emulators have no backups.
        for table in &mut wanted {
            (table.provision.deletion_protection, table.provision.recovery_days) = (Some(false), Some(0));
        }
        let identify =
            async |table: &str| identify(table).await.map_err(Error::store(format!("describe table `{table}`")));
        let (mut steps, mut notes, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for step in Plan::new(admin, &wanted).await?.steps {
            match &step.action {
                Action::CreateTable { .. } | Action::Wait { .. } => steps.push(step),
                // Leadkey hides expired items in any case, and TTL would delete them from under the other code.
                Action::EnableTtl { .. } => {}
                Action::Change { .. } if !step.adds_stream() => {}
                Action::AddIndex { .. } | Action::Change { .. } => {
                    let id = identify(&step.table).await?;
                    if self.created.lock().get(&step.table) == Some(&id) {
                        steps.push(step);
                    } else if step.adds_stream() {
                        notes.push(format!("table `{}` has no stream, so its watches will fail", step.table));
                    } else {
                        missing.push(format!("{step} yourself: `dev` changes only the tables that it created"));
                    }
                }
            }
        }
        if !missing.is_empty() {
            return Err(Error::Mismatch(missing));
        }
        for step in &steps {
            step.take(admin).await?;
            if let Action::CreateTable { .. } = step.action {
                let id = identify(&step.table).await?;
                self.created.lock().insert(step.table.clone(), id);
                notes.push(format!("created table `{}`", step.table));
            }
        }
        Ok(notes)
    }
}
