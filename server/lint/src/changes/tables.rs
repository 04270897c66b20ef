//! Tables and the definitions of their indexes.

use leadkey_schema::{Operation, RECEIPTS_TABLE};
use leadkey_store::{IndexDefinition, KeySchema, Projection, TableDefinition};

use super::{APPLY, At, BEHAVIOUR, Comparison, FIXED, ORPHANS, Relation, Subject, Version};
use crate::listed;
use crate::site::Site;

const RUN_APPLY: &str = "run `leadkey table apply` before the rollout";

impl Comparison<'_> {
    pub(super) fn tables(&mut self) {
        let (old, new) = (self.old, self.new);
        for (at, is) in new.schema.tables.iter().enumerate() {
            let (name, site) = (&is.definition.name, Site::table(new.schema, &is.definition.name));
            self.subject = Subject { name: name.to_string(), table: Some(new.deployed(at)), entity: None };
            let was = (0..old.schema.tables.len()).find(|was| old.deployed(*was) == new.deployed(at));
            let Some(was) = was.map(|was| &old.schema.tables[was]) else {
                self.report(APPLY, At::New(site), format!("table `{}` is new", new.deployed(at)), RUN_APPLY);
                continue;
            };
            match (&was.uniques, &is.uniques) {
                (None, Some(uniques)) => {
                    self.report(
                        APPLY,
                        At::New(site.clone()),
                        format!("`unique` needs the table `{uniques}`"),
                        RUN_APPLY,
                    );
                }
                (Some(was), Some(is)) if old.names.pattern(was) != new.names.pattern(is) => {
                    let message = format!("the unique markers of table `{name}` are in `{}`", old.names.pattern(was));
                    self.report(ORPHANS, At::New(site.clone()), message, format!("map `{is}` to it under [tables]"));
                }
                _ => {}
            }
            self.table(&was.definition, &is.definition, &site);
        }
        let streamed = old.schema.streamed_tables(false);
        for name in new.schema.streamed_tables(false).iter().filter(|name| !streamed.contains(name)) {
            self.subject = Subject { name: name.to_string(), ..Subject::default() };
            let at = At::New(Site::table(new.schema, name));
            self.report(APPLY, at, format!("table `{name}` is now watched, so needs its stream"), RUN_APPLY);
        }
        if self.relation == Relation::Versions {
            self.subject = Subject { name: RECEIPTS_TABLE.into(), ..Subject::default() };
            self.receipts();
        }
    }

    fn receipts(&mut self) {
        let first_write = |version: Version<'_>| {
            version.schema.methods.iter().find(|it| matches!(it.operation, Operation::Write(_))).map(Site::method)
        };
        let Some(at) = first_write(self.new).map(At::New) else { return };
        let [was, is] = [self.old, self.new].map(|version| version.names.pattern(RECEIPTS_TABLE));
        if first_write(self.old).is_none() {
            self.report(APPLY, at, format!("the schema's first write needs the table `{RECEIPTS_TABLE}`"), RUN_APPLY);
        } else if was != is {
            let message = format!("the receipts are in `{was}`, so a write that is repeated would be applied again");
            self.report(ORPHANS, at, message, format!("map `{RECEIPTS_TABLE}` to it under [tables]"));
        }
    }

    fn table(&mut self, was: &TableDefinition, is: &TableDefinition, site: &Site) {
        let (name, at) = (&is.name, || At::New(site.clone()));
        if was.key != is.key {
            let message = format!("table `{name}` is keyed by {}, which cannot become {}", key(&was.key), key(&is.key));
            self.report(FIXED, at(), message, "keep the key, or declare another table and copy the items");
        }
        match (&was.ttl_attribute, &is.ttl_attribute) {
            (before, Some(ttl)) if before.as_ref() != Some(ttl) => {
                let message = format!("table `{name}` now expires items by `{ttl}`");
                let stores_it = |entity: &&leadkey_schema::Entity| {
                    self.old.schema.table_of(entity).name == was.name
                        && entity.fields.iter().any(|field| field.attribute == ttl)
                };
                match self.old.schema.entities.iter().find(stores_it).map(|entity| &entity.name) {
                    Some(entity) => {
                        let message = format!(
                            "{message}, so DynamoDB will delete each `{entity}` whose `{ttl}` is a time that has passed"
                        );
                        self.report(ORPHANS, at(), message, "give expiry an attribute of its own");
                    }
                    None if before.is_some() => {
                        let hint =
                            "keep the attribute; or turn TTL off yourself, wait an hour, and run `leadkey table apply`";
                        self.report(
                            FIXED,
                            at(),
                            format!("{message}, and a deployed table's TTL attribute cannot change"),
                            hint,
                        );
                    }
                    None => {
                        self.report(APPLY, at(), message, RUN_APPLY);
                    }
                }
            }
            _ => {}
        }
        for index in &is.indexes {
            self.index(was.index(&index.name), index, is, site.clone().near_text(&index.name));
        }
        for index in was.indexes.iter().filter(|index| is.index(&index.name).is_none()) {
            let at = At::Old(Site::table(self.old.schema, &was.name).near_text(&index.name));
            let message = format!("index `{}` is no longer declared, and stays on the deployed table", index.name);
            self.report(BEHAVIOUR, at, message, "it is billed until it is dropped; `leadkey table plan` shows how");
        }
    }

    fn index(&mut self, was: Option<&IndexDefinition>, is: &IndexDefinition, table: &TableDefinition, site: Site) {
        let (name, at) = (&is.name, At::New(site));
        let Some(was) = was else {
            match is.local {
                true => self.report(
                    FIXED,
                    at,
                    format!("local index `{name}` cannot be added to a table that exists"),
                    "make it global",
                ),
                false => self.report(APPLY, at, format!("index `{name}` is new"), RUN_APPLY),
            };
            return;
        };
        let included = |index: &IndexDefinition| match &index.projection {
            Projection::All => None,
            Projection::Include(names) => {
                let beyond_keys = names.iter().filter(|name| !table.key.has(name) && !index.key.has(name));
                Some(std::collections::BTreeSet::from_iter(beyond_keys.cloned()))
            }
        };
        let change = if was.key != is.key {
            format!("is keyed by {}, which cannot become {}", key(&was.key), key(&is.key))
        } else if included(was) != included(is) {
            "has another projection than the deployed one, which cannot change".into()
        } else if (IndexDefinition { projection: is.projection.clone(), ..was.clone() }) != *is {
            "is of another kind than the deployed one, which cannot change".into()
        } else {
            return;
        };
        let hint = "add an index with another name, and move the methods to it once it is built and filled";
        self.report(FIXED, at, format!("index `{name}` {change}"), hint);
    }
}

fn key(key: &KeySchema) -> String {
    listed(key.attributes().map(|attribute| format!("{} ({})", attribute.name, attribute.kind)))
}
