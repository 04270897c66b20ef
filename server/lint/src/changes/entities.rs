//! Whether each entity's stored items are still its own, and its owner's.

use std::collections::HashSet;

use leadkey_schema::{Entity, EntityId, Tenancy};

use super::{At, BACKFILL, BEHAVIOUR, Comparison, EXPOSES, ORPHANS, backfill, successor};
use crate::site::Site;

impl Comparison<'_> {
    pub(super) fn entities(&mut self) {
        let (old, new) = (self.old, self.new);
        let existed = HashSet::<EntityId>::from_iter(self.successors.iter().flatten().copied());
        for was in &old.schema.entities {
            let name = &was.name;
            let Some(is) = self.successors[was.id.0].map(|id| &new.schema[id]) else {
                let message = format!("entity `{name}` is gone, so nothing reads, audits or erases its items");
                self.report(
                    ORPHANS,
                    At::Old(Site::message(&was.descriptor)),
                    message,
                    "keep the message until its items are deleted",
                );
                continue;
            };
            let at = |word: &str| At::New(Site::message(&is.descriptor).near(word));
            let (from, to) = (old.deployed(was.table), new.deployed(is.table));
            if from != to {
                let message = format!("the items of `{name}` are in table `{from}`, and it is now read from `{to}`");
                let hint =
                    "keep the table; to rename one in the schema alone, map it under [tables] and check with --config";
                self.report(ORPHANS, at("entity"), message, hint);
                continue;
            }
            for (attribute, value) in is.marker.iter().filter(|marker| !was.marker.contains(marker)) {
                let message = format!(
                    "the stored items of `{name}` lack the marker `{attribute}` = `{}`, so they are no longer of this entity",
                    value.as_text().unwrap_or_default()
                );
                self.report(ORPHANS, at("marker"), message, "keep the markers that the items were written with");
            }
            for rival in is.rivals.iter().filter(|rival| !existed.contains(rival)).map(|rival| &new.schema[*rival]) {
                let message = format!(
                    "a stored item of `{name}` whose key also fits the new `{}` is no longer its own",
                    rival.name
                );
                let hint = format!("`leadkey audit --table {}` shows any that there are", new.schema.table_of(is).name);
                self.report(BEHAVIOUR, At::New(Site::key(new.schema, rival, &rival.key)), message, hint);
            }
            self.tenancy(was, is);
            self.table_key(was, is);
            self.index_keys(was, is);
            self.entity_fields(was, is);
            self.unique(was, is);
        }
    }

    fn tenancy(&mut self, was: &Entity, is: &Entity) {
        let (name, at) = (&is.name, At::New(Site::message(&is.descriptor)));
        match (was.tenancy, is.tenancy) {
            (Tenancy::Owned(_), Tenancy::Shared) => {
                let message = format!("`{name}` is now shared, so each tenant's items show to every other");
                self.report(
                    EXPOSES,
                    at,
                    message,
                    "keep the tenant, and use `cross_tenant` on the methods that need all items",
                );
            }
            (Tenancy::Shared, Tenancy::Owned(_)) => {
                let message =
                    format!("`{name}` was shared and now has a tenant, so an item that names none is hidden from all");
                self.report(ORPHANS, at, message, "add an entity for tenants' items, and copy each item to its owner");
            }
            _ => {}
        }
    }

    /// A marker's id is made from the entity's name, the attribute and the value.
    fn unique(&mut self, was: &Entity, is: &Entity) {
        let at = || At::New(Site::message(&is.descriptor).near("unique"));
        let became = |field: &usize| successor(&was.fields, &is.fields, *field);
        for field in is.unique.iter().copied() {
            let (name, before) = (&is.fields[field].name, was.unique.iter().find(|old| became(old) == Some(field)));
            let is_stored = (0..was.fields.len()).any(|old| became(&old) == Some(field));
            let cause = match before.map(|old| &was.fields[*old]) {
                Some(old) if old.attribute == is.fields[field].attribute && was.name == is.name => continue,
                Some(_) => "were taken under the old name",
                None if is_stored => "do not exist yet",
                None => continue,
            };
            let message = format!(
                "the unique markers for `{name}` of `{}` {cause}, so a stored value can be taken again",
                is.name
            );
            let hint =
                format!("run {} after the rollout; it reports values that two items hold", backfill(self.new, is, ""));
            self.report(BACKFILL, at(), message, hint);
        }
        for field in was.unique.iter().filter_map(became).filter(|field| !is.unique.contains(field)) {
            let message = format!("`{}` of `{}` is no longer unique", is.fields[field].name, is.name);
            self.report(BEHAVIOUR, at(), message, "callers who relied on NOT_UNIQUE no longer get it");
        }
    }
}
