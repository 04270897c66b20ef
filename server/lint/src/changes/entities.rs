//! Whether each entity's stored items are still its own, and its owner's.

use std::collections::HashSet;

use leadkey_schema::{Entity, EntityId, Restraint, Tenancy};

use super::{
    Applies, At, BACKFILL, BEHAVIOUR, Comparison, EXPOSES, ORPHANS, Relation, Structure, Upkeep, backfill, successor,
};
use crate::site::Site;

impl Comparison<'_> {
    pub(super) fn entities(&mut self) {
        let (old, new) = (self.old, self.new);
        let existed = HashSet::<EntityId>::from_iter(self.successors.iter().flatten().copied());
        for was in &old.schema.entities {
            let name = &was.name;
            self.subject = old.about(was);
            let Some(is) = self.successors[was.id.0].map(|id| &new.schema[id]) else {
                self.gone(was);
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
            self.guards_of_writes(was, is);
        }
    }

    fn gone(&mut self, was: &Entity) {
        self.claims(was);
        if self.relation == Relation::Versions {
            let message = format!("entity `{}` is gone, so nothing reads, audits or erases its items", was.name);
            let at = At::Old(Site::message(&was.descriptor));
            let found = self.report(ORPHANS, at, message, "keep the message until its items are deleted");
            found.applies = Applies::UnlessRollback;
        }
    }

    /// What a structure that the old schema lacks has to fear from it.
    pub(super) fn neglect(&self, was: &Entity) -> Upkeep {
        if self.old_writes(was) { Upkeep::Undone } else { Upkeep::Absent }
    }

    /// An etag or version proves nothing while some sidecar writes the item and leaves it as it is.
    fn guards_of_writes(&mut self, was: &Entity, is: &Entity) {
        let new_writes = self.new_methods[is.id.0].iter().flat_map(|method| method.operation.steps());
        let is_written = new_writes.into_iter().any(|step| step.entity == is.id && step.verb.writes());
        for (before, now) in [(was.etag, is.etag), (was.version, is.version)] {
            let is_kept = before.zip(now).is_some_and(|(a, b)| {
                was.fields[a].attributes().any(|old| is.fields[b].attributes().any(|new| new == old))
            });
            if let Some(now) = now {
                let kept = before.filter(|_| is_kept).map(|before| Upkeep::Same(Structure::Guard(was.id, before)));
                self.upkeep.push((Structure::Guard(is.id, now), kept.unwrap_or(self.neglect(was))));
            }
            if let Some(before) = before.filter(|_| is_written && !is_kept) {
                self.restrained_by(Restraint::Role(before), |_| {});
            }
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
            let (upkeep, cause) = match before.map(|old| (*old, &was.fields[*old])) {
                Some((at, old)) if old.attribute == is.fields[field].attribute && was.name == is.name => {
                    (Upkeep::Same(Structure::Unique(was.id, at)), None)
                }
                Some(_) => (self.neglect(was), Some("were taken under the old name")),
                None if is_stored => (self.neglect(was), Some("do not exist yet")),
                None => (Upkeep::Implicit, None),
            };
            self.upkeep.push((Structure::Unique(is.id, field), upkeep));
            let Some(cause) = cause else { continue };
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
