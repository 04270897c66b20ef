//! One group of items as an entity: its fields, its keys, its tenant, and what a person must settle about it.

use std::collections::{BTreeMap, BTreeSet};

use leadkey_schema::is_resource_name;
use leadkey_store::{IndexDefinition, Item, KeySchema, Kind, Text, Value};

use super::columns::{Column, Spelling};
use super::groups::{Grain, Group};
use super::keys::{Explainer, Part, Target, Template, columns_of, delimiter, is_generic};
use super::names::{Names, shown, words};
use super::shapes::{self, Shape};
use super::{Sample, Tenancy};

/// With more attributes than this, their names are likely to be data.
const MOST_FIELDS: usize = 200;

pub struct Entity<'a> {
    pub name: String,
    pub rows: Vec<&'a Item>,
    pub marker: Option<(&'a Text, &'a str)>,
    pub columns: Vec<Column<'a>>,
    pub key: Key,
    pub indexes: Vec<(&'a IndexDefinition, Key)>,
    pub tenant: Option<usize>,
    pub expiry: Option<usize>,
    pub decisions: Vec<String>,
}

pub struct Key {
    pub partition: Vec<Template>,
    pub sort: Vec<Template>,
}

impl Key {
    pub fn partition_columns(&self) -> Vec<usize> {
        distinct(self.partition.iter().flat_map(columns_of))
    }

    /// Those of the partition first.
    pub fn columns(&self) -> Vec<usize> {
        distinct(self.partition.iter().chain(&self.sort).flat_map(columns_of))
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.partition.iter().chain(&self.sort).flatten()
    }

    /// The key with its fields blanked.
    fn outline(&self) -> Vec<String> {
        let blanked = |part: &Part| if let Part::Literal(text) = part { text.clone() } else { "{}".into() };
        self.partition.iter().chain(&self.sort).map(|template| template.iter().map(blanked).collect()).collect()
    }
}

fn distinct(columns: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut seen = BTreeSet::new();
    columns.filter(|column| seen.insert(*column)).collect()
}

/// Whether a schema can declare the index.
pub fn is_declarable(index: &IndexDefinition) -> bool {
    index.name.len() >= 3 && is_resource_name(&index.name) && index.vector.is_none()
}

pub fn all<'a>(
    sample: &'a Sample,
    groups: Vec<Group<'a>>,
    grain: Grain,
    tenancy: &Tenancy,
    types: &mut Names,
) -> Vec<Entity<'a>> {
    let sort_label = |group: &Group<'a>| {
        let key = group.rows.first()?.get(&sample.definition.key.sort.first()?.name)?.as_text()?;
        key.split(delimiter(&[key])?).next()
    };
    let kinds = Vec::from_iter(groups.iter().map(|group| (group.name.clone(), sort_label(group))));
    // `sh#` stands for the entity whose name has those letters, best one whose own sort key starts with it.
    let expand = |label: &str| {
        let abbreviates = |name: &str| {
            let (name, label) = (name.to_lowercase(), label.to_lowercase());
            let mut letters = name.chars();
            label.len() <= 3
                && name.chars().next() == label.chars().next()
                && label.chars().all(|wanted| letters.any(|found| found == wanted))
        };
        let best = kinds
            .iter()
            .filter(|(name, _)| abbreviates(name))
            .min_by_key(|(name, sort)| (*sort != Some(label), name.len()));
        best.map_or(label, |(name, _)| name).to_owned()
    };
    // Merge groups whose keys are alike, since their items cannot be told apart.
    let mut merged: Vec<(Vec<String>, Group<'a>)> = Vec::new();
    let is_alone = groups.len() == 1;
    for group in groups {
        let outline = if is_alone { Vec::new() } else { Entity::new(sample, &group, grain, &expand).key.outline() };
        match merged.iter_mut().find(|(its, other)| *its == outline && other.marker == group.marker) {
            Some((_, other)) => other.rows.extend(group.rows),
            None => merged.push((outline, group)),
        }
    }
    let finish = |(_, group): (_, Group<'a>)| {
        let mut entity = Entity { name: types.take(&group.name), ..Entity::new(sample, &group, grain, &expand) };
        if let Tenancy::In(wanted) = tenancy {
            entity.choose_tenant(wanted);
        }
        entity
    };
    merged.into_iter().map(finish).collect()
}

/// The fields that could be made the tenant, of those that `is_wanted` takes.
pub fn possible_tenants<'e, 'a: 'e>(
    entities: impl Iterator<Item = &'e Entity<'a>>,
    is_wanted: impl Fn(&str) -> bool,
) -> BTreeSet<&'e str> {
    let of_entity = |entity: &'e Entity<'a>| {
        (0..entity.columns.len()).filter(|at| entity.can_own(*at)).map(|at| entity.columns[at].name.as_str())
    };
    entities.flat_map(of_entity).filter(|name| is_wanted(name)).collect()
}

impl<'a> Entity<'a> {
    fn new(sample: &'a Sample, group: &Group<'a>, grain: Grain, expand: &dyn Fn(&str) -> String) -> Self {
        let (table, rows) = (&sample.definition, &group.rows);
        let mut decisions = Vec::new();
        let mut explainer = Explainer { rows, columns: Vec::new(), names: Names::fields(), expand, has_shard: false };
        let splits_keys = matches!(grain, Grain::Facets | Grain::Keys);
        let misfits = stored_columns(sample, group, splits_keys, &mut explainer, &mut decisions);

        let mut templates = BTreeMap::<&Text, Template>::new();
        let mut key = |key: &'a KeySchema, is_table_key: bool| {
            let mut template = |attribute: &'a leadkey_store::KeyAttribute, is_partition: bool| {
                let alias = match group.facet {
                    Some(facet) if is_table_key => facet.aliases[usize::from(!is_partition)].as_str(),
                    _ => "",
                };
                let target = Target { attribute, alias, is_partition, is_table_key };
                let explain = || match group.marker.filter(|(marker, _)| *marker == attribute.name) {
                    Some((_, value)) => vec![Part::Literal(value.into())],
                    None if splits_keys => explainer.template(target),
                    None => explainer.whole(target),
                };
                templates.entry(&attribute.name).or_insert_with(explain).clone()
            };
            Key {
                partition: key.partition.iter().map(|attribute| template(attribute, true)).collect(),
                sort: key.sort.iter().map(|attribute| template(attribute, false)).collect(),
            }
        };
        let table_key = key(&table.key, true);
        let is_member = |index: &&IndexDefinition| {
            is_declarable(index)
                && !index.key.names().any(|name| misfits.contains(&name))
                && (rows.is_empty() || rows.iter().any(|item| index.holds(item)))
        };
        let indexes = table.indexes.iter().filter(is_member).map(|index| (index, key(&index.key, false))).collect();
        if explainer.has_shard {
            decisions.push("The partition key ends in a small number. If that is a write shard, write it as `{$shard}` and add `shards`, so that one query reads them all.".into());
        }
        let columns = explainer.columns;
        let expiry = columns
            .iter()
            .position(|column| column.attribute.is_some() && column.attribute == table.ttl_attribute.as_ref());
        let is_epoch = |at: &usize| {
            let is_in_range = |value: &Value| {
                value
                    .as_number()
                    .and_then(|it| it.to_i128())
                    .is_some_and(|seconds| (0..100_000_000_000).contains(&seconds))
            };
            columns[*at].values.iter().flatten().all(|value| is_in_range(value))
        };
        if expiry.is_some_and(|at| !is_epoch(&at)) {
            decisions.push("The table's TTL attribute does not hold epoch seconds in every item, so DynamoDB never deletes those. Repair them, then give the field the role EXPIRE_TIME.".into());
        }
        let expiry = expiry.filter(is_epoch);
        let mut entity = Self {
            name: String::new(),
            rows: rows.clone(),
            marker: group.marker,
            columns,
            key: table_key,
            indexes,
            tenant: None,
            expiry,
            decisions,
        };
        entity.note_doubts(table.ttl_attribute.is_none());
        entity
    }

    fn note_doubts(&mut self, has_no_ttl: bool) {
        for (index, key) in &self.indexes {
            // An item that lacks a field of the key is rightly out of the index.
            let is_complete = |row: usize| key.columns().iter().all(|at| self.columns[*at].values[row].is_some());
            let lacking =
                self.rows.iter().enumerate().filter(|(row, item)| !index.holds(item) && is_complete(*row)).count();
            if lacking > 0 {
                let (all, name) = (self.rows.len(), &index.name);
                self.decisions.push(format!("{lacking} of {all} sampled items could be in index `{name}`, and are not. If that is meant, add a `when`; if not, `leadkey backfill` repairs them."));
            }
        }
        for column in &self.columns {
            let kinds = BTreeSet::from_iter(column.values.iter().flatten().map(|value| value.kind().name()));
            if kinds.len() > 1 {
                let (name, kinds) = (&column.name, Vec::from_iter(kinds).join(" and "));
                self.decisions.push(format!("`{name}` is stored as {kinds}, so is a free-form Value. To give it one type, repair the items first."));
            }
            let is_like_ttl = words(&column.name).iter().any(|word| word == "ttl" || word.starts_with("expir"));
            if has_no_ttl && is_like_ttl && column.shape == Shape::Integer {
                self.decisions.push(format!("If items expire by `{}`, make it the table's `ttl_attribute`, and a Timestamp with the role EXPIRE_TIME.", column.name));
            }
        }
    }

    /// A tenant is text that is never folded or empty, in an attribute or in the table's partition key.
    fn can_own(&self, at: usize) -> bool {
        let column = &self.columns[at];
        let is_altered = |part: &Part| matches!(part, Part::Field { column, spelling, may_be_empty } if *column == at && (*spelling != Spelling::Given || *may_be_empty));
        let mut parts = self.key.parts().chain(self.indexes.iter().flat_map(|(_, key)| key.parts()));
        column.shape == Shape::Text
            && !parts.any(is_altered)
            && (column.attribute.is_some() || self.key.partition_columns().contains(&at))
    }

    fn is_called(&self, at: usize, name: &str) -> bool {
        self.columns[at].name == name || self.columns[at].attribute.is_some_and(|attribute| attribute == name)
    }

    pub fn is_owned_by(&self, name: &str) -> bool {
        self.tenant.is_some_and(|at| self.is_called(at, name))
    }

    fn choose_tenant(&mut self, wanted: &[String]) {
        self.tenant = wanted
            .iter()
            .find_map(|name| (0..self.columns.len()).find(|at| self.is_called(*at, name) && self.can_own(*at)));
        let Some(at) = self.tenant else {
            return self.decisions.push("It has no field that --tenant names, so only an administrator reads it. If it belongs to no tenant, move its methods to the other service.".into());
        };
        let unowned = self.columns[at].values.iter().filter(|value| value.is_none()).count();
        if unowned > 0 && !self.key.partition_columns().contains(&at) {
            self.decisions.push(format!(
                "{unowned} of {} sampled items have no `{}`, so no tenant sees them.",
                self.rows.len(),
                self.columns[at].name
            ));
        }
    }
}

/// Adds a column for each attribute that holds a value of its own. Gives the index key attributes that hold another type.
fn stored_columns<'a>(
    sample: &'a Sample,
    group: &Group<'a>,
    splits_keys: bool,
    explainer: &mut Explainer<'a, '_>,
    decisions: &mut Vec<String>,
) -> Vec<&'a Text> {
    let table = &sample.definition;
    let key_kind = |name: &Text| {
        table.indexes.iter().flat_map(|index| index.key.attributes()).find(|key| key.name == name).map(|key| key.kind)
    };
    let mut held = shapes::by_name(group.rows.iter().copied());
    let is_declared =
        |name: &Text| group.rows.is_empty() || group.facet.is_some_and(|facet| facet.attributes.contains(name));
    let declared = BTreeMap::<&Text, Kind>::from_iter(
        sample.attributes.iter().filter(|(name, _)| is_declared(name)).map(|(name, kind)| (name, *kind)),
    );
    for name in declared.keys() {
        held.entry(name).or_default();
    }
    held.retain(|name, _| !table.key.has(name) && group.marker.is_none_or(|(marker, _)| marker != *name));

    let is_misfit = |name: &Text, values: &[&Value]| {
        key_kind(name).is_some_and(|kind| values.iter().any(|value| ![kind, Kind::Null].contains(&value.kind())))
    };
    let misfits = Vec::from_iter(held.iter().filter(|(name, values)| is_misfit(name, values)).map(|(name, _)| *name));
    decisions.extend(misfits.iter().map(|name| {
        format!(
            "{} is an index key, and some items hold another type in it. It is left out until they are repaired.",
            shown(name)
        )
    }));
    let is_composite = |name: &Text, values: &[&Value]| {
        key_kind(name).is_some()
            && (is_generic(name)
                || delimiter(&Vec::from_iter(values.iter().filter_map(|value| value.as_text()))).is_some())
    };
    held.retain(|name, values| !(misfits.contains(name) || (splits_keys && is_composite(name, values))));

    let mut by_count = Vec::from_iter(held.iter().map(|(name, values)| (std::cmp::Reverse(values.len()), *name)));
    by_count.sort_unstable();
    if by_count.len() > MOST_FIELDS {
        decisions.push(format!(
            "Its items have {} attributes, and only the {MOST_FIELDS} most common are fields. Writes keep the others.",
            by_count.len()
        ));
    }
    for (_, attribute) in by_count.into_iter().take(MOST_FIELDS) {
        let mut column = Column::stored(explainer.names.take(attribute), attribute, &group.rows);
        if let Some(kind) = key_kind(attribute).or(declared.get(attribute).copied())
            && column.values.iter().all(Option::is_none)
        {
            column.shape = Shape::of_kind(kind);
        }
        explainer.columns.push(column);
    }
    misfits
}
