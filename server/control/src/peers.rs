//! The other layouts of a layout's tables, each compiled and compared with it once.

use std::collections::HashMap;
use std::sync::Arc;

use leadkey_lint::changes::Change;

use crate::record::{Record, Recorded};
use crate::{Control, Error, Layout, Result, Table};

pub struct Peers {
    pub own: Arc<Layout>,
    /// By id. An error says why this release cannot compile it.
    known: HashMap<String, std::result::Result<Peer, String>>,
}

pub struct Peer {
    pub layout: Arc<Layout>,
    /// From it to the own layout.
    pub change: Change,
}

impl Peers {
    pub fn new(own: Arc<Layout>) -> Self {
        Self { own, known: HashMap::new() }
    }

    pub async fn learn(&mut self, control: &Control, table: &Table, record: &Record) -> Result<()> {
        for id in record.layouts.iter().map(|layout| &layout.id) {
            if *id == self.own.id || self.known.contains_key(id) {
                continue;
            }
            let (packed, own, its_id) = (control.packed_layout(table, id).await?, self.own.clone(), id.clone());
            // Compiling a schema would otherwise hold up calls on a single core.
            let compiled = tokio::task::spawn_blocking(move || {
                Layout::unpack(&its_id, &packed).map(|layout| Peer { change: own.change_from(&layout), layout })
            });
            self.known.insert(id.clone(), compiled.await.map_err(|error| Error::Unreadable(error.to_string()))?);
        }
        Ok(())
    }

    pub fn retain(&mut self, is_recorded: impl Fn(&str) -> bool) {
        self.known.retain(|id, _| is_recorded(id));
    }

    pub fn get(&self, id: &str) -> Option<&Peer> {
        self.known.get(id)?.as_ref().ok()
    }

    /// Those of a record that has been learnt.
    pub fn of<'a>(&'a self, record: &'a Record) -> impl Iterator<Item = (&'a Recorded, &'a Peer)> {
        record.layouts.iter().filter_map(|recorded| Some((recorded, self.get(&recorded.id)?)))
    }

    /// The rest of the record's other layouts, each with why it does not compile.
    pub fn unknown<'a>(&'a self, record: &'a Record) -> impl Iterator<Item = (&'a Recorded, &'a String)> {
        record.layouts.iter().filter_map(|recorded| Some((recorded, self.known.get(&recorded.id)?.as_ref().err()?)))
    }
}
