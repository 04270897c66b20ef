//! Sorts a table's items into the kinds that they seem to be of.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use leadkey_store::{Item, Text, Value};

use super::keys::{delimiter, is_capitals, is_word, leading_label};
use super::names::{shown, words};
use super::{Facet, Sample, shapes};

/// More kinds than this are a sign that values were taken for labels.
const MOST_GROUPS: usize = 200;
/// The most labels that one place in a key is believed to have.
const MOST_LABELS: usize = 24;
/// The most spellings of lower-case labels that are believed to be as many kinds.
const MOST_VARIANTS: usize = 16;
/// How libraries and guides name the attribute that holds an item's kind, without case or punctuation.
const MARKERS: [&str; 9] =
    ["entitytype", "entity", "edbe", "typename", "et", "itemtype", "recordtype", "objecttype", "doctype"];
/// These hold ordinary data as often.
const DOUBTFUL_MARKERS: [&str; 3] = ["type", "kind", "model"];
/// Sort keys that only say "the partition's own item".
const OWN_ITEM: [&str; 6] = ["metadata", "meta", "profile", "info", "details", "root"];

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
}

#[derive(Default)]
pub struct Group<'a> {
    pub name: String,
    pub marker: Option<(&'a Text, &'a str)>,
    pub facet: Option<&'a Facet>,
    pub rows: Vec<&'a Item>,
}

/// What the keys of an item say of its kind.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Clone)]
struct Signature<'a> {
    /// Capitals where a label is expected, for the partition key and the sort key.
    labels: [Vec<&'a str>; 2],
    /// One for each segment: other words, which may be labels or values.
    hints: [Vec<&'a str>; 2],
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
    let marker = marker(sample);
    let of_facet = |facet: &'a Facet| {
        let rows = Vec::from_iter(facet.items.iter().filter_map(|at| sample.items.get(*at)));
        let marks = BTreeSet::from_iter(rows.iter().map(|item| mark(marker, item)));
        Group {
            name: facet.name.clone(),
            marker: if marks.len() == 1 { marks.first().copied().flatten() } else { None },
            facet: Some(facet),
            rows,
        }
    };
    let mut groups = Vec::from_iter(filled.into_iter().map(of_facet));
    groups.extend(by_keys(sample, &rest, marker, grain));
    (groups.len() <= MOST_GROUPS).then_some(groups)
}

fn mark<'a>(marker: Option<&'a Text>, item: &'a Item) -> Option<(&'a Text, &'a str)> {
    marker.zip(marker.and_then(|attribute| item.get(attribute)?.as_text()))
}

fn marker(sample: &Sample) -> Option<&Text> {
    let attributes = shapes::by_name(sample.items.iter());
    let is_marker = |name: &&Text, values: &Vec<&Value>| {
        let (spelt, texts) =
            (words(name).concat(), HashSet::<&str>::from_iter(values.iter().filter_map(|it| it.as_text())));
        // A doubtful marker is accepted only if it has one value for each shape of key.
        let follows_keys = || {
            let mut marks = BTreeMap::new();
            let is_consistent = sample.items.iter().all(|item| {
                *marks.entry(signature(sample, item, Some(name))).or_insert(item.get(name)) == item.get(name)
            });
            is_consistent && texts.len() > 1 && marks.len() <= 2 * texts.len()
        };
        2 * values.len() > sample.items.len()
            && (1..=MOST_GROUPS).contains(&texts.len())
            && !sample.definition.key.has(name)
            && (MARKERS.contains(&&*spelt) || (DOUBTFUL_MARKERS.contains(&&*spelt) && follows_keys()))
    };
    attributes.iter().find(|(name, values)| is_marker(name, values)).map(|(name, _)| *name)
}

fn signature<'a>(sample: &Sample, item: &'a Item, marker: Option<&Text>) -> Signature<'a> {
    let table = &sample.definition;
    let is_a_key = |name: &Text| {
        table.key.has(name) || table.indexes.iter().any(|it| it.key.has(name) && super::keys::is_generic(name))
    };
    let is_held = |word: &str| {
        item.iter().any(|(name, value)| {
            value.as_text().is_some_and(|text| text.eq_ignore_ascii_case(word))
                && Some(name) != marker
                && !is_a_key(name)
        })
    };
    let mut signature = Signature::default();
    for (at, attribute) in table.key.names().enumerate().take(2) {
        let text = item.get(attribute).and_then(Value::as_text).unwrap_or_default();
        let segments = delimiter(&[text]).map_or(vec![text], |delimiter| text.split(delimiter).collect());
        // An attribute with a name of its own, such as `country`, holds a value unless it is composite.
        let may_have_labels = segments.len() > 1 || super::keys::is_generic(attribute);
        let mut follows_label = false;
        for (position, segment) in segments.iter().enumerate() {
            let word = if is_word(segment) { *segment } else { leading_label(segment) };
            let word = if word.is_empty() || !may_have_labels || is_held(segment) { "" } else { word };
            let is_lone_partition = at == 0 && segments.len() == 1 && word == *segment;
            // A last word may name a kind, as `PROFILE` does, or be a value, as `PAID` is.
            let is_last = position > 0 && position + 1 == segments.len() && word == *segment;
            if is_capitals(word) && !follows_label && !is_lone_partition && !is_last {
                signature.labels[at].push(word);
            }
            signature.hints[at].push(if is_capitals(word) || !(follows_label || is_lone_partition) {
                word
            } else {
                ""
            });
            follows_label = !follows_label && !word.is_empty() && word == *segment;
        }
    }
    signature
}

fn by_keys<'a>(sample: &'a Sample, items: &[&'a Item], marker: Option<&'a Text>, grain: Grain) -> Vec<Group<'a>> {
    let sign =
        |item: &&'a Item| if grain == Grain::Markers { Signature::default() } else { signature(sample, item, marker) };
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
        let mark = mark(marker, item);
        sorted.entry((mark, labels)).or_default().entry(mark.is_none().then_some(hints)).or_default().push(item);
    }
    let mut groups = Vec::new();
    for ((marker, labels), variants) in sorted {
        for (hints, rows) in clusters(sample, variants) {
            let label = hints.and_then(|hints| name(&hints)).or_else(|| name(&labels)).map(String::from);
            let name = marker
                .map(|(_, value)| value.into())
                .or(label)
                .unwrap_or_else(|| format!("{} item", sample.definition.name));
            groups.push(Group { name, marker, facet: None, rows });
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
    labels.iter().flatten().copied().rfind(|label| label.len() > 2 && !OWN_ITEM.contains(&&*words(label).concat()))
}
