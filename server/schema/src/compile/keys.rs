//! An entity's table key and index keys.

use leadkey_store::{KeyAttribute, Kind, limits};

use super::expressions::Namespace;
use super::templates::template;
use super::{Compiler, ensure};
use crate::expr::Predicate;
use crate::problem::{Checked, Issue};
use crate::template::Template;
use crate::types::Field;
use crate::{Key, Shards, options};

/// A page token holds a position for each shard.
const MAX_SHARDS: u32 = 256;

impl Compiler {
    /// `table_key` is `None` while building that key itself.
    pub(super) fn key(
        &mut self,
        declared: &options::Key,
        table: usize,
        fields: &[Field],
        table_key: Option<&Key>,
    ) -> Checked<Key> {
        let definition = self.schema.tables[table].definition.clone();
        let (name, table_name) = (&declared.name, &definition.name);
        let index = match table_key {
            None => {
                ensure!(
                    name.is_empty() && declared.when.is_empty(),
                    "the table key takes no `name` or `when`",
                    "those are for `index`"
                );
                None
            }
            Some(_) => Some(definition.indexes.iter().position(|index| index.name == name).ok_or_else(|| {
                let known = definition.indexes.iter().map(|index| &index.name);
                Issue::unknown(format!("table `{table_name}` has no index `{name}`"), name, known)
                    .near(&format!("\"{name}\""))
            })?),
        };
        let schema = index.map_or(&definition.key, |index| &definition.indexes[index].key);
        let mut templates = |sources: &[String], attributes: &[KeyAttribute], role: &str, max_bytes| {
            // An index attribute that is also the table's needs no second template.
            let inherited =
                |attribute: &KeyAttribute| table_key?.templates().find(|own| own.attribute == attribute.name).cloned();
            if let Some(templates) =
                attributes.iter().map(inherited).collect::<Option<Vec<_>>>().filter(|_| sources.is_empty())
            {
                return Ok(templates);
            }
            let (given, needed) = (sources.len(), attributes.len());
            let names = attributes.iter().map(|attribute| attribute.name.as_str()).collect::<Vec<_>>().join(", ");
            let key = if index.is_some() { format!("index `{name}`") } else { format!("table `{table_name}`") };
            ensure!(given == needed, "{key} takes {needed} `{role}` template(s), not {given}", "give one for each of its {role} key attributes [{names}]", near "key");
            let built = sources.iter().zip(attributes).map(|(source, attribute)| {
                let built = template(source, &attribute.name, max_bytes, fields);
                built.and_then(|built| self.claim_kind(table, built)).map_err(|issue| issue.near(source))
            });
            built.collect::<Checked<Vec<_>>>()
        };
        let partition = templates(&declared.partition, &schema.partition, "partition", limits::PARTITION_KEY_BYTES)?;
        let sort = templates(&declared.sort, &schema.sort, "sort", limits::SORT_KEY_BYTES)?;
        let when = match declared.when.as_str() {
            "" => Predicate::TRUE,
            when => Namespace::of_item(&self.schema, fields).predicate(when)?,
        };
        let mut key = Key {
            index,
            partition,
            sort,
            when,
            shards: None,
            fields: Vec::new(),
            formerly: None,
            is_former: false,
            spellings: Default::default(),
        };
        let shares_shard = |own: &&Key| {
            own.partition.iter().any(|own| has_shard(own) && key.templates().any(|its| its.attribute == own.attribute))
        };
        key.shards = match (&declared.shards, table_key.filter(shares_shard)) {
            (None, Some(table_key)) => table_key.shards.clone(),
            (declared, _) => shards(declared.as_ref(), &key, fields).map_err(|issue| issue.near("shard"))?,
        };
        key.fields =
            key.slots().filter_map(|slot| slot.field).chain(key.shards.as_ref().and_then(|shards| shards.by)).collect();
        key.fields.sort_unstable();
        key.fields.dedup();
        if let Some(former) = &declared.formerly {
            key.formerly = Some(self.former_key(declared, former, table, fields, table_key)?);
        }
        Ok(key)
    }

    fn claim_kind(&mut self, table: usize, template: Template) -> Checked<Template> {
        let (attribute, kind) = (&template.attribute, template.kind);
        let claimed: Kind = *self.key_kinds.entry((table, attribute.clone())).or_insert(kind);
        ensure!(
            claimed == kind,
            "this template makes `{attribute}` type {kind}, and another makes it {claimed}",
            "a key attribute has one type: a lone `{{field}}` has the field's, and any other template is text",
        );
        Ok(template)
    }
}

pub(super) fn has_shard(template: &Template) -> bool {
    template.slots.iter().any(|slot| slot.field.is_none())
}

fn shards(declared: Option<&options::Shards>, key: &Key, fields: &[Field]) -> Checked<Option<Shards>> {
    ensure!(
        !key.sort.iter().any(has_shard),
        "`{{$shard}}` is in a sort key",
        "shards spread partitions: move it to the partition key"
    );
    ensure!(
        declared.is_some() == key.partition.iter().any(has_shard),
        "`{{$shard}}` and `shards` go together",
        "put `{{$shard}}` in the partition template, and add `shards: {{ count: 4 by: \"id\" }}`",
    );
    let Some(options::Shards { count, first, by }) = declared else { return Ok(None) };
    ensure!(
        (1..=MAX_SHARDS).contains(count) && first.checked_add(*count).is_some(),
        "{count} shards from {first} is out of range",
        "give a count from 1 to {MAX_SHARDS}",
    );
    if by.is_empty() {
        return Ok(Some(Shards { first: *first, count: *count, by: None }));
    }
    let known = fields.iter().map(|field| &field.name);
    let field = fields.iter().position(|field| field.name == by);
    let field =
        field.ok_or_else(|| Issue::unknown(format!("the entity has no field `{by}` to shard by"), by, known))?;
    let is_hashable = fields[field].scalar().is_some_and(|scalar| scalar.kind() != Kind::Bool);
    ensure!(
        is_hashable,
        "`{by}` cannot pick a shard",
        "shard by a field of text, bytes or numbers that has many values"
    );
    ensure!(
        key.index.is_some() || key.slots().any(|slot| slot.field == Some(field)),
        "`{by}` picks the shard but is not in the key, so one key could exist on several shards",
        "shard by a field of the key",
    );
    Ok(Some(Shards { first: *first, count: *count, by: Some(field) }))
}
