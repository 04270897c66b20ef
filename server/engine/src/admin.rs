//! Creating tables, and building indexes and TTL on tables that already have items.

use async_trait::async_trait;
use leadkey_store::{
    ChangeLog, Error, IndexDefinition, Result, TableAdmin, TableDefinition, Text, validate_definition,
};

use crate::Engine;
use crate::engine::Core;
use crate::format::{Derivation, DerivedRecord, TableRecord, key};
use crate::write::{Commit, Replacement, Stored, Turn};

/// One step of a build reads about this much, so that writes wait little between steps.
const STEP_BYTES: usize = 256 * 1024;

#[async_trait]
impl TableAdmin for Engine {
    fn change_log(&self) -> Option<&dyn ChangeLog> {
        Some(self)
    }

    async fn list_tables(&self) -> Result<Vec<Text>> {
        Ok(self.core.view()?.catalog.tables().map(|table| table.definition.name.clone()).collect())
    }

    async fn describe_table(&self, table: &str) -> Result<Option<TableDefinition>> {
        let view = self.core.view()?;
        view.catalog
            .table(table)
            .ok()
            .map(|table| table.record.definition(|each| each.unbuilt_from.is_none()))
            .transpose()
    }

    async fn create_table(&self, definition: &TableDefinition) -> Result<()> {
        validate_definition(definition)?;
        let definition = definition.clone();
        self.core.commit(Turn::Next, move |commit| commit.create_table(&definition)).await
    }

    async fn add_index(&self, table: &str, index: &IndexDefinition) -> Result<()> {
        if index.local {
            return Err(Error::Invalid(format!("local index `{}` can only be created with its table", index.name)));
        }
        self.derive(table.into(), index.into()).await
    }

    async fn enable_ttl(&self, table: &str, attribute: &str) -> Result<()> {
        self.derive(table.into(), Derivation::Expiry { attribute: attribute.into() }).await
    }
}

impl Engine {
    async fn derive(&self, table: Text, kind: Derivation) -> Result<()> {
        let name = table.clone();
        self.core.commit(Turn::Next, move |commit| commit.start_building(&name, kind)).await?;
        self.core.finish_building(&table).await
    }
}

impl Core {
    /// Builds whatever the table has unbuilt. Progress is committed with each step, so a restart goes on from it.
    pub(crate) async fn finish_building(&self, table: &Text) -> Result<()> {
        while self.view()?.catalog.table(table)?.record.derived.iter().any(|each| each.unbuilt_from.is_some()) {
            let name = table.clone();
            self.commit(Turn::First, move |commit| commit.build_a_step(&name)).await?;
        }
        Ok(())
    }
}

impl Commit<'_> {
    fn create_table(&mut self, definition: &TableDefinition) -> Result<()> {
        if self.catalog.table(&definition.name).is_ok() {
            return Err(Error::Invalid(format!("table `{}` already exists", definition.name)));
        }
        let mut record = TableRecord::new(definition.name.clone(), &definition.key, self.new_space());
        record.collections = definition.indexes.iter().any(|index| index.local).then(|| self.new_space());
        let expiry = definition.ttl_attribute.clone().map(|attribute| Derivation::Expiry { attribute });
        for kind in definition.indexes.iter().map(Derivation::from).chain(expiry) {
            record.derived.push(DerivedRecord { space: self.new_space(), kind, unbuilt_from: None });
        }
        self.put_table(record)
    }

    /// Asking again for what is still being built, as after an interruption, only joins the build.
    fn start_building(&mut self, name: &str, kind: Derivation) -> Result<()> {
        let table = self.catalog.table(name)?.clone();
        if table.record.derived.iter().any(|each| each.kind == kind && each.unbuilt_from.is_some()) {
            return Ok(());
        }
        if let (Derivation::Expiry { .. }, Some((attribute, _))) = (&kind, table.expiry()) {
            return Err(Error::Invalid(format!("table `{name}` already has TTL on `{attribute}`")));
        }
        let mut record = table.record.clone();
        let unbuilt_from = Some(key::place(record.space, 0));
        record.derived.push(DerivedRecord { space: self.new_space(), kind, unbuilt_from });
        validate_definition(&record.definition(|_| true)?)?;
        self.put_table(record)
    }

    /// Must be first in its commit, because it reads the view and not what is staged.
    fn build_a_step(&mut self, name: &str) -> Result<()> {
        let table = self.catalog.table(name)?.clone();
        let mut record = table.record.clone();
        let Some(derived) = record.derived.iter_mut().find(|each| each.unbuilt_from.is_some()) else { return Ok(()) };
        let keys = derived.unbuilt_from.take().unwrap_or_default()..key::place(record.space, 1 << 32);
        let (mut existing, mut bytes) = (Vec::new(), 0);
        for row in self.view.rows(keys) {
            let (key, row) = row?;
            if bytes >= STEP_BYTES {
                derived.unbuilt_from = Some(key.to_vec());
                break;
            }
            bytes += key.len() + row.len() + 256;
            let after = Some(Stored::decode(row)?);
            existing.push(Replacement { table: table.clone(), key: key.to_vec(), before: None, after });
        }
        let space = derived.space;
        self.put_table(record)?;
        existing.iter().for_each(|item| self.derive(item, space));
        Ok(())
    }
}
