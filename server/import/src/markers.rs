//! Finds the attributes that say what kind an item is.

use std::collections::{BTreeMap, BTreeSet};

use leadkey_store::{Item, Text, Value};

use super::conventions::{DOUBTFUL_MARKERS, LIBRARIES, MARKERS};
use super::groups::MOST_GROUPS;
use super::names::{shown, words};
use super::signature::Signature;
use super::syntax::abbreviates;
use super::{Sample, shapes};

/// An item's markers, as attribute and value. The first names its kind.
pub type Marks<'a> = Vec<(&'a Text, &'a str)>;

/// Each attribute that marks items, with the values by which it does. Any other value of it is data.
pub struct Markers<'a>(Vec<(&'a Text, BTreeSet<&'a str>)>);

impl<'a> Markers<'a> {
    pub fn find(sample: &'a Sample, decisions: &mut Vec<String>) -> Self {
        let texts = |values: &[&'a Value]| BTreeSet::from_iter(values.iter().filter_map(|value| value.as_text()));
        let mut candidates = Vec::new();
        for (name, values) in shapes::by_name(sample.items.iter()) {
            let texts = texts(&values);
            if (1..=MOST_GROUPS).contains(&texts.len()) && !sample.definition.key.has(name) {
                candidates.push((name, texts, 2 * values.len() > sample.items.len()));
            }
        }
        let mut markers = Vec::new();
        for wanted in LIBRARIES.iter().flat_map(|library| library.markers) {
            let found = candidates.iter().find(|(name, ..)| name == wanted);
            markers.extend(found.map(|(name, texts, _)| (*name, texts.clone())));
        }
        if !markers.is_empty() {
            return Self(markers);
        }
        if let Some((name, texts, _)) = candidates.iter().find(|(name, _, is_common)| *is_common && MARKERS.has(name)) {
            return Self(vec![(name, texts.clone())]);
        }
        candidates.retain(|(name, ..)| DOUBTFUL_MARKERS.has_last_word_of(name) || MARKERS.has(name));
        let echoed = candidates.iter().map(|(name, ..)| (*name, values_that_keys_echo(sample, name)));
        if let Some(best) = echoed.filter(|(_, values)| !values.is_empty()).max_by_key(|(_, values)| values.len()) {
            return Self(vec![best]);
        }
        let follows = candidates.into_iter().find(|(name, texts, is_common)| {
            *is_common && DOUBTFUL_MARKERS.has(name) && follows_keys(sample, name, texts.len())
        });
        let Some((name, texts, _)) = follows else { return Self(Vec::new()) };
        decisions.push(format!(
            "{} has one value for each form of key, so it is drafted as a marker. Where it is data, make it a field, or items with other values are not shown.",
            shown(name)
        ));
        Self(vec![(name, texts)])
    }

    pub fn of(&self, item: &'a Item) -> Marks<'a> {
        let mark = |(attribute, values): &(&'a Text, BTreeSet<&'a str>)| {
            Some((*attribute, *values.get(item.get(attribute)?.as_text()?)?))
        };
        self.0.iter().filter_map(mark).collect()
    }
}

/// The values that repeat a label of their items' keys, where every item with such keys has that value.
fn values_that_keys_echo<'a>(sample: &'a Sample, attribute: &Text) -> BTreeSet<&'a str> {
    let mut by_labels = BTreeMap::<Vec<&str>, BTreeSet<Option<&str>>>::new();
    for item in &sample.items {
        let labels = Signature::of(&sample.definition, item, &[attribute]).leading_words();
        by_labels.entry(labels).or_default().insert(item.get(attribute).and_then(Value::as_text));
    }
    let (mut echoed, mut others) = (BTreeSet::new(), BTreeSet::new());
    for (labels, values) in &by_labels {
        for value in values.iter().flatten() {
            if values.len() == 1 && labels.iter().any(|label| echoes(label, value)) {
                echoed.insert(*value);
            } else {
                others.insert(*value);
            }
        }
    }
    &echoed - &others
}

fn echoes(label: &str, value: &str) -> bool {
    let (label, value_words) = (words(label).concat(), words(value));
    !label.is_empty() && (value_words.concat() == label || value_words.contains(&label) || abbreviates(&label, value))
}

/// Whether the attribute has one value for each form of key, and few forms for each of its `count` values.
fn follows_keys(sample: &Sample, attribute: &Text, count: usize) -> bool {
    let mut values = BTreeMap::new();
    let is_consistent = sample.items.iter().all(|item| {
        let signature = Signature::of(&sample.definition, item, &[attribute]);
        *values.entry(signature).or_insert(item.get(attribute)) == item.get(attribute)
    });
    is_consistent && count > 1 && values.len() <= 2 * count
}
