//! `formerly` on a key.

use std::collections::BTreeSet;

use leadkey_store::Text;

use super::keys::has_shard;
use super::rivals::keys_may_overlap;
use super::{Compiler, ensure};
use crate::problem::Checked;
use crate::template::{Form, Template};
use crate::types::Field;
use crate::{Entity, Former, Key, Phase, Tenancy, options};

const NEAR: &str = "formerly";

impl Compiler {
    /// What `former` leaves out is as it is now.
    pub(super) fn former_key(
        &mut self,
        declared: &options::Key,
        former: &options::FormerKey,
        table: usize,
        fields: &[Field],
        table_key: Option<&Key>,
    ) -> Checked<Box<Former<Key>>> {
        let or_present = |former: &Vec<String>, present| if former.is_empty() { present } else { former.clone() };
        let mut earlier = options::Key {
            partition: or_present(&former.partition, declared.partition.clone()),
            sort: or_present(&former.sort, declared.sort.clone()),
            shards: former.shards.clone(),
            formerly: None,
            ..declared.clone()
        };
        if earlier.shards.is_none() && earlier.partition.iter().any(|template| template.contains("$shard")) {
            earlier.shards.clone_from(&declared.shards);
        }
        let form = Key { is_former: true, ..self.key(&earlier, table, fields, table_key)? };
        Ok(Box::new(Former { form, phase: Phase::default() }))
    }

    pub(super) fn check_former_key(&self, entity: &Entity, index: Option<usize>) -> Checked<()> {
        let Some((key, former)) = entity.key_in(index).and_then(|key| Some((key, key.former()?))) else {
            return Ok(());
        };
        let is_changed = |(present, earlier): &(&Template, &Template)| {
            present.source != earlier.source || (has_shard(present) && key.shards != former.shards)
        };
        let changed = Vec::from_iter(key.templates().zip(former.templates()).filter(is_changed).map(|(it, _)| it));
        ensure!(!changed.is_empty(), "`formerly` gives the key that the entity has now", "give the earlier templates or shards", near NEAR);
        check_same_fields(entity, key, former)?;
        for Template { attribute, .. } in &changed {
            let mut others = entity.indexes.iter().chain([&entity.key]).filter(|other| other.index != index);
            ensure!(
                !others.any(|other| other.templates().any(|its| its.attribute == attribute)),
                "`formerly` changes `{attribute}`, which another of the entity's keys has too",
                "give each index key attributes of its own",
                near NEAR,
            );
            let holds = |own: &Text| own == attribute;
            ensure!(
                !entity.fields.iter().any(|it| holds(&it.attribute)) && !entity.marker.iter().any(|it| holds(&it.0)),
                "`formerly` changes `{attribute}`, which a field or a marker is stored in",
                "make the field `key_only`, or give it another `attribute`",
                near NEAR,
            );
        }
        let Some(index) = index.map(|at| &self.schema.table_of(entity).indexes[at]) else {
            return check_table_key(key, former);
        };
        ensure!(index.vector.is_none(), "the key for a vector index takes no `formerly`", "a search reads one partition: add another index", near NEAR);
        ensure!(has_same_sort(key, former), "`formerly` changes the sort key of an index", "only its partition and shards can change: add another index", near NEAR);
        let held = changed.iter().flat_map(|template| &template.slots).filter_map(|slot| slot.field);
        for field in held.filter(|at| !entity.key.fields.contains(at)).map(|at| &entity.fields[at]) {
            let name = &field.name;
            ensure!(!field.key_only, "`formerly` changes the index key that holds the only copy of `{name}`", "add another index", near NEAR);
        }
        Ok(())
    }
}

pub(super) fn has_same_sort(key: &Key, former: &Key) -> bool {
    key.sort.iter().map(|it| &it.source).eq(former.sort.iter().map(|it| &it.source))
}

/// A request that names an item or a partition in one form must name the same in the other.
fn check_same_fields(entity: &Entity, key: &Key, former: &Key) -> Checked<()> {
    let parts =
        |key: &Key| BTreeSet::from_iter(key.partition_slots().filter_map(|slot| Some((slot.field?, slot.lower))));
    let (mut present, earlier) = (parts(key), parts(former));
    if let Tenancy::Owned(tenant) = entity.tenancy
        && !former.partition_holds(tenant)
    {
        ensure!(
            key.index.is_some() || !entity.fields[tenant].key_only,
            "the former key has no tenant, so nothing says whose its items are",
            "declare the attribute that holds the tenant as a TENANT field",
            near NEAR,
        );
        present.retain(|(field, _)| *field != tenant);
    }
    ensure!(
        present == earlier,
        "the former partition key is made from other fields",
        "both forms take the same fields, with `|lower` alike; only `{{$tenant}}` and `{{$shard}}` can be new",
        near NEAR,
    );
    Ok(())
}

fn check_table_key(key: &Key, former: &Key) -> Checked<()> {
    ensure!(
        key.forms().all(|form| form.shards.as_ref().is_none_or(|shards| shards.by.is_some())),
        "a table key with random shards takes no `formerly`",
        "hash the shards with `by`; to add random shards, raise their `count`",
        near NEAR,
    );
    // A lone `{field}` is the stored value, which is also how text and times stand among other text.
    let is_spelt_alike = |(a, b): (&Form, &Form)| {
        a == b || matches!((a, b), (Form::Whole, Form::Text | Form::Time) | (Form::Text | Form::Time, Form::Whole))
    };
    let keeps_order = |(a, b): (&Template, &Template)| {
        a.source[a.prefix.len()..] == b.source[b.prefix.len()..]
            && a.slots.iter().zip(&b.slots).all(|(a, b)| is_spelt_alike((&a.form, &b.form)))
    };
    ensure!(
        key.sort.iter().zip(&former.sort).all(keeps_order),
        "the former sort key puts the items in another order",
        "only the text before its first field can differ",
        near NEAR,
    );
    ensure!(
        key.has_templates_of(former) || key.literal_bytes() != former.literal_bytes() || !keys_may_overlap(key, former),
        "a stored key would not show which of its two forms it has",
        "start the new key with other literal text",
        near NEAR,
    );
    Ok(())
}
