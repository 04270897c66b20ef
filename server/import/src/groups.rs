//! Sorts a table's items into the kinds that they seem to be of.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use leadkey_store::{Item, Text};

use super::conventions::OWN_ITEM;
use super::markers::{Markers, Marks};
use super::names::shown;
use super::signature::Signature;
use super::{Facet, Sample};

/// More kinds than this are a sign that values were taken for labels.
pub const MOST_GROUPS: usize = 200;
/// The most labels that one place in a key is believed to have.
const MOST_LABELS: usize = 24;
/// The most spellings of lower-case labels that are believed to be as many kinds.
const MOST_VARIANTS: usize = 16;

/// How finely items are told apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Grain {
    Facets,
    Keys,
    /// By marker alone, with each key as one field.
    Markers,
    /// One entity, which reads any item.
    Whole,
}

impl Grain {
    pub const FINER: [Self; 3] = [Self::Facets, Self::Keys, Self::Markers];

    pub fn splits_keys(self) -> bool {
        matches!(self, Self::Facets | Self::Keys)
    }
}

#[derive(Default)]
pub struct Group<'a> {
    pub name: String,
    pub marks: Marks<'a>,
    pub facet: Option<&'a Facet>,
    pub rows: Vec<&'a Item>,
}

/// `None` where the grain gives too many.
pub fn of<'a>(sample: &'a Sample, grain: Grain, decisions: &mut Vec<String>) -> Option<Vec<Group<'a>>> {
    let name = &sample.definition.name;
    if grain == Grain::Whole || sample.items.is_empty() {
        decisions.push(match sample.items.is_empty() {
            true => format!("Table {} has no items to learn from, so one entity stands for all. Split it, and write the key templates.", shown(name)),
            false => format!("No pattern explains every key of table {}, so one entity reads all its items. Split it.", shown(name)),
        });
        return Some(vec![Group {
            name: format!("{name} item"),
            rows: sample.items.iter().collect(),
            ..Group::default()
        }]);
    }
    let facets = if grain == Grain::Facets { sample.facets.as_slice() } else { &[] };
    let (filled, empty): (Vec<&Facet>, Vec<&Facet>) = facets.iter().partition(|facet| !facet.items.is_empty());
    decisions.extend(
        empty.iter().map(|facet| {
            format!("Facet {} has no items to learn its keys from. Write its entity.", shown(&facet.name))
        }),
    );
    let in_facets = HashSet::<usize>::from_iter(filled.iter().flat_map(|facet| &facet.items).copied());
    let rest =
        Vec::from_iter(sample.items.iter().enumerate().filter(|(at, _)| !in_facets.contains(at)).map(|(_, item)| item));
    let markers = Markers::find(sample, decisions);
    let of_facet = |facet: &'a Facet| {
        let rows = Vec::from_iter(facet.items.iter().filter_map(|at| sample.items.get(*at)));
        let mut marks = BTreeSet::from_iter(rows.iter().map(|item| markers.of(item)));
        Group {
            name: facet.name.clone(),
            marks: if marks.len() == 1 { marks.pop_first().unwrap_or_default() } else { Marks::new() },
            facet: Some(facet),
            rows,
        }
    };
    let mut groups = Vec::from_iter(filled.into_iter().map(of_facet));
    groups.extend(by_keys(sample, &rest, &markers, grain));
    (groups.len() <= MOST_GROUPS).then_some(groups)
}

fn by_keys<'a>(sample: &'a Sample, items: &[&'a Item], markers: &Markers<'a>, grain: Grain) -> Vec<Group<'a>> {
    let sign = |item: &&'a Item| {
        if !grain.splits_keys() {
            return Signature::default();
        }
        let marked_by = Vec::from_iter(markers.of(item).into_iter().map(|(attribute, _)| attribute));
        Signature::of(&sample.definition, item, &marked_by)
    };
    let mut signatures = Vec::from_iter(items.iter().map(sign));
    // Codes in capitals, such as countries, look like labels until they are counted.
    let mut seen = HashMap::<(usize, Vec<&str>), HashSet<&str>>::new();
    for (key, labels) in signatures.iter().flat_map(|signature| signature.labels.iter().enumerate()) {
        for (at, label) in labels.iter().enumerate() {
            seen.entry((key, labels[..at].to_vec())).or_default().insert(label);
        }
    }
    for (key, labels) in signatures.iter_mut().flat_map(|signature| signature.labels.iter_mut().enumerate()) {
        let is_crowded =
            |at: &usize| seen.get(&(key, labels[..*at].to_vec())).is_some_and(|all| all.len() > MOST_LABELS);
        labels.truncate((0..labels.len()).find(is_crowded).unwrap_or(labels.len()));
    }
    let mut sorted = BTreeMap::<_, BTreeMap<_, Vec<&Item>>>::new();
    for (item, Signature { labels, hints }) in items.iter().zip(signatures) {
        let marks = markers.of(item);
        let hints = marks.is_empty().then_some(hints);
        sorted.entry((marks, labels)).or_default().entry(hints).or_default().push(item);
    }
    let mut groups = Vec::new();
    for ((marks, labels), variants) in sorted {
        for (hints, rows) in clusters(sample, variants) {
            let label = hints.and_then(|hints| name(&hints)).or_else(|| name(&labels)).map(String::from);
            let name = marks
                .first()
                .map(|(_, value)| (*value).into())
                .or(label)
                .unwrap_or_else(|| format!("{} item", sample.definition.name));
            groups.push(Group { name, marks: marks.clone(), facet: None, rows });
        }
    }
    groups
}

type Hints<'a> = Option<[Vec<&'a str>; 2]>;

/// Words in lower case tell kinds apart only where the items have other attributes too: `acme#1` and `globex#2` are
/// one kind, and `c#1` and `p#2` are two.
fn clusters<'a>(sample: &Sample, variants: BTreeMap<Hints<'a>, Vec<&'a Item>>) -> Vec<(Hints<'a>, Vec<&'a Item>)> {
    let mut clusters: Vec<(Hints<'a>, BTreeSet<&Text>, Vec<&Item>)> = Vec::new();
    for (hints, rows) in variants {
        let names = BTreeSet::from_iter(
            rows.iter()
                .flat_map(|item| item.iter())
                .map(|(name, _)| name)
                .filter(|name| !sample.definition.key.has(name)),
        );
        let is_full = clusters.len() > MOST_VARIANTS;
        let is_alike = |(other, its, _): &&mut (Hints<'a>, BTreeSet<&Text>, _)| {
            let has_same_sort = other.as_ref().map(|it| &it[1]) == hints.as_ref().map(|it| &it[1]);
            is_full
                || 100 * names.intersection(its).count()
                    >= if has_same_sort { 40 } else { 75 } * names.union(its).count()
        };
        match clusters.iter_mut().find(is_alike) {
            Some((common, _, all)) => {
                for (common, own) in common.iter_mut().flatten().zip(hints.iter().flatten()) {
                    common.retain(|word| own.contains(word));
                }
                all.extend(rows);
            }
            None => clusters.push((hints, names, rows)),
        }
    }
    if clusters.len() > MOST_VARIANTS {
        return vec![(None, clusters.into_iter().flat_map(|(_, _, rows)| rows).collect())];
    }
    clusters.into_iter().map(|(hints, _, rows)| (hints, rows)).collect()
}

/// The last label that says what the item is.
fn name<'a>(labels: &[Vec<&'a str>; 2]) -> Option<&'a str> {
    labels.iter().flatten().copied().rfind(|label| label.len() > 2 && !OWN_ITEM.has(label))
}
