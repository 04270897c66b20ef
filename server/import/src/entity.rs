//! One group of items as an entity: its fields and its keys.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use leadkey_schema::is_resource_name;
use leadkey_store::{IndexDefinition, Item, KeyAttribute, KeySchema, Kind, Text, Value};

use super::columns::Column;
use super::conventions::{Library, library_of};
use super::groups::{Grain, Group};
use super::keys::{Explainer, Part, Target, Template};
use super::markers::Marks;
use super::names::{Names, shown};
use super::shapes::{self, Shape};
use super::syntax::{abbreviates, delimiter, is_generic};
use super::{Sample, Tenancy};

/// With more attributes than this, their names are likely to be data.
const MOST_FIELDS: usize = 200;

pub struct Entity<'a> {
    pub name: String,
    pub rows: Vec<&'a Item>,
    pub marks: Marks<'a>,
    pub library: Option<&'static Library>,
    pub columns: Vec<Column<'a>>,
    pub key: Key,
    pub indexes: Vec<(&'a IndexDefinition, Key)>,
    pub decisions: Vec<String>,
    /// Why its writes would not be safe as drafted.
    pub hazards: Vec<String>,
}

#[derive(Default)]
pub struct Key {
    pub partition: Vec<Template>,
    pub sort: Vec<Template>,
    pub when: Option<String>,
    pub shards: Option<RangeInclusive<u8>>,
}

impl Key {
    /// Those that a query gives, so not a shard.
    pub fn partition_columns(&self) -> Vec<usize> {
        let fields = self.partition.iter().flatten().filter(|part| matches!(part, Part::Field { .. }));
        distinct(fields.filter_map(Part::column))
    }

    /// Those of the partition first.
    pub fn columns(&self) -> Vec<usize> {
        distinct(self.parts().filter_map(Part::column))
    }

    pub fn parts(&self) -> impl Iterator<Item = &Part> {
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
        let attribute = &sample.definition.key.sort.first()?.name;
        let key = group.rows.first()?.get(attribute)?.as_text()?;
        key.split(delimiter(attribute, &[key])?).next()
    };
    let kinds = Vec::from_iter(groups.iter().map(|group| (group.name.clone(), sort_label(group))));
    // `sh#` stands for the entity whose name has those letters, best one whose own sort key starts with it.
    let expand = |label: &str| {
        let best = kinds
            .iter()
            .filter(|(name, _)| abbreviates(label, name))
            .min_by_key(|(name, sort)| (*sort != Some(label), name.len()));
        best.map_or(label, |(name, _)| name).to_owned()
    };
    // Merge groups whose keys are alike, since their items cannot be told apart.
    let mut merged: Vec<(Vec<String>, Group<'a>)> = Vec::new();
    let is_alone = groups.len() == 1;
    for group in groups {
        let outline = if is_alone { Vec::new() } else { Entity::new(sample, &group, grain, &expand).key.outline() };
        match merged.iter_mut().find(|(its, other)| *its == outline && other.marks == group.marks) {
            Some((_, other)) => other.rows.extend(group.rows),
            None => merged.push((outline, group)),
        }
    }
    let finish = |(_, group): (_, Group<'a>)| {
        let mut entity = Entity { name: types.take(&group.name), ..Entity::new(sample, &group, grain, &expand) };
        if let Tenancy::In(wanted) = tenancy {
            entity.choose_tenant(wanted);
        }
        entity.refine_shapes(&sample.definition);
        entity.assign_roles(&sample.definition);
        entity.find_conditions();
        entity.note_doubts();
        entity
    };
    let mut entities = Vec::from_iter(merged.into_iter().map(finish));
    super::doubts::note_guards(&mut entities);
    entities
}

impl<'a> Entity<'a> {
    fn new(sample: &'a Sample, group: &Group<'a>, grain: Grain, expand: &dyn Fn(&str) -> String) -> Self {
        let (table, rows) = (&sample.definition, &group.rows);
        let library = rows.first().and_then(|item| library_of(item));
        let mut explainer = Explainer {
            rows,
            marks: &group.marks,
            has_composed_keys: library.is_some_and(|library| library.composes_keys),
            expand,
            columns: Vec::new(),
            names: Names::fields(),
            shards: None,
            decisions: Vec::new(),
        };
        let misfits = stored_columns(sample, group, grain, &mut explainer);

        let mut templates = BTreeMap::<&Text, Template>::new();
        let mut key = |key: &'a KeySchema, is_table_key: bool| {
            let mut template = |attribute: &'a KeyAttribute, is_partition: bool| {
                let alias = match group.facet {
                    Some(facet) if is_table_key => facet.aliases[usize::from(!is_partition)].as_str(),
                    _ => "",
                };
                // A sort key cannot hold a shard.
                let is_sorted = table.indexes.iter().any(|index| index.key.sort.contains(attribute));
                let may_be_sharded = is_table_key && is_partition && !is_sorted;
                let target = Target { attribute, alias, is_partition, is_table_key, may_be_sharded };
                let explain = || match group.marks.iter().find(|(marker, _)| **marker == attribute.name) {
                    Some((_, value)) => vec![Part::Literal((*value).into())],
                    None if grain.splits_keys() => explainer.template(target),
                    None => explainer.whole(target),
                };
                templates.entry(&attribute.name).or_insert_with(explain).clone()
            };
            Key {
                partition: key.partition.iter().map(|attribute| template(attribute, true)).collect(),
                sort: key.sort.iter().map(|attribute| template(attribute, false)).collect(),
                ..Key::default()
            }
        };
        let table_key = key(&table.key, true);
        let is_member = |index: &&IndexDefinition| {
            is_declarable(index)
                && !index.key.names().any(|name| misfits.contains(&name))
                && (rows.is_empty() || rows.iter().any(|item| index.holds(item)))
        };
        let indexes = table.indexes.iter().filter(is_member).map(|index| (index, key(&index.key, false))).collect();
        let mut hazards = Vec::new();
        if rows.is_empty() {
            hazards.push("no item shows what they should store".into());
        } else if !grain.splits_keys() {
            hazards.push("its keys are whole fields, which no template keeps in step with the others".into());
        }
        Self {
            name: String::new(),
            rows: rows.clone(),
            marks: group.marks.clone(),
            library,
            columns: explainer.columns,
            key: Key { shards: explainer.shards, ..table_key },
            indexes,
            decisions: explainer.decisions,
            hazards,
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        [&self.key].into_iter().chain(self.indexes.iter().map(|(_, key)| key))
    }

    /// The fields of an index's key that neither an attribute nor the table key holds.
    pub fn index_only_columns(&self, key: &Key) -> Vec<usize> {
        let in_table_key = self.key.columns();
        let is_index_only = |at: &usize| self.columns[*at].attribute.is_none() && !in_table_key.contains(at);
        key.columns().into_iter().filter(is_index_only).collect()
    }

    /// For request fields that must not bind to one of the entity's.
    pub fn other_names(&self) -> Names {
        let mut names = Names::fields();
        for column in &self.columns {
            names.take(&column.name);
        }
        names
    }
}

/// Adds a column for each attribute that holds a value of its own. Gives the index key attributes that hold another type.
fn stored_columns<'a>(
    sample: &'a Sample,
    group: &Group<'a>,
    grain: Grain,
    explainer: &mut Explainer<'a, '_>,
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
    held.retain(|name, _| !table.key.has(name) && group.marks.iter().all(|(marker, _)| marker != name));

    let is_misfit = |name: &Text, values: &[&Value]| {
        key_kind(name).is_some_and(|kind| values.iter().any(|value| ![kind, Kind::Null].contains(&value.kind())))
    };
    let misfits = Vec::from_iter(held.iter().filter(|(name, values)| is_misfit(name, values)).map(|(name, _)| *name));
    explainer.decisions.extend(misfits.iter().map(|name| {
        format!(
            "{} is an index key, and some items hold another type in it. It is left out until they are repaired.",
            shown(name)
        )
    }));
    let is_composite = |name: &Text, values: &[&Value]| {
        key_kind(name).is_some()
            && (is_generic(name)
                || (explainer.has_composed_keys
                    && values.iter().any(|it| it.as_text().is_some_and(|it| it.starts_with('$'))))
                || delimiter(name, &Vec::from_iter(values.iter().filter_map(|value| value.as_text()))).is_some())
    };
    held.retain(|name, values| !(misfits.contains(name) || (grain.splits_keys() && is_composite(name, values))));

    let mut by_count = Vec::from_iter(held.iter().map(|(name, values)| (std::cmp::Reverse(values.len()), *name)));
    by_count.sort_unstable();
    if by_count.len() > MOST_FIELDS {
        explainer.decisions.push(format!(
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
