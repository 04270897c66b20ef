//! What a sample can fit perfectly and still leave open.

use std::collections::HashSet;

use leadkey_store::Value;

use super::columns::{Column, Spelling};
use super::conventions::{DOUBTFUL_MARKERS, UNIQUENESS};
use super::entity::Entity;
use super::keys::Part;
use super::shapes::Shape;
use super::syntax::is_generic;

/// Holds back the writes of an entity whose unique values other code guards with items of their own.
pub fn note_guards(entities: &mut [Entity<'_>]) {
    for guard in 0..entities.len() {
        let words = entities[guard].guard_words();
        if words.is_empty() {
            continue;
        }
        let is_named = |entity: &Entity<'_>| words.iter().any(|word| word.eq_ignore_ascii_case(&entity.name));
        let guarded = Vec::from_iter((0..entities.len()).filter(|at| *at != guard && is_named(&entities[*at])));
        let name = entities[guard].name.clone();
        for at in guarded {
            entities[at].hazards.push(format!("they would not keep the `{name}` items of its unique values"));
        }
        entities[guard].decisions.push(
            "These items seem to keep another entity's values unique. Give that entity's writes a step for each."
                .into(),
        );
    }
}

impl Entity<'_> {
    pub fn note_doubts(&mut self) {
        self.note_shards();
        self.note_index_fields();
        self.note_constants();
    }

    /// The words of its keys, if it seems to be a guard: an item that keeps some value of another unique.
    fn guard_words(&self) -> HashSet<&str> {
        let is_guard = |part: &Part| matches!(part, Part::Literal(text) if UNIQUENESS.has_a_word_of(text));
        if !self.key.parts().any(is_guard) {
            return HashSet::new();
        }
        let texts = self.rows.iter().flat_map(|item| item.iter()).filter_map(|(_, value)| value.as_text());
        texts.flat_map(|text| text.split(['#', '|', ':'])).collect()
    }

    fn note_shards(&mut self) {
        let Some(shards) = &self.key.shards else { return };
        self.decisions.push(format!(
            "The partition key ends in a small number, which is drafted as a random write shard from {} to {}. Set `shards` to all that other code reads. If it is no shard, or other code computes it, make it a field.",
            shards.start(),
            shards.end()
        ));
        self.hazards.push("a new item on the wrong shard would be lost to other code".into());
    }

    /// Other code may compute such a field from another, and a write through Leadkey would then leave its key stale.
    fn note_index_fields(&mut self) {
        let (in_table_key, mut seen) = (self.key.columns(), HashSet::new());
        for (index, key) in &self.indexes {
            for at in key.columns().into_iter().filter(|at| !in_table_key.contains(at) && seen.insert(*at)) {
                let (column, index) = (&self.columns[at], &index.name);
                let (name, is_hidden) = (&column.name, column.attribute.is_none_or(|attribute| is_generic(attribute)));
                let is_own_attribute = column.attribute.is_some_and(|attribute| self.is_index_key(attribute));
                let mut others = self.columns.iter().filter(|other| other.name != *name && other.attribute.is_some());
                let source = others.find(|other| is_made_from(column, other, is_hidden)).map(|other| &other.name);
                match source {
                    Some(source) if is_hidden => {
                        self.decisions.push(format!(
                            "`{name}`, in the key of index `{index}`, seems to be made from `{source}` in a way that no template can say. Each write that changes `{source}` must give `{name}` too."
                        ));
                        self.hazards.push(format!("a change of `{source}` would leave index `{index}` stale"));
                    }
                    Some(source) if is_own_attribute => self.decisions.push(format!(
                        "`{name}`, a key of index `{index}`, repeats `{source}` in every sampled item. If other code keeps them alike, each write must too."
                    )),
                    None if is_hidden => self.decisions.push(format!(
                        "Only the key of index `{index}` holds `{name}`, so callers give it. If other code computes it, as from another field or as a shard, they must do the same."
                    )),
                    _ => {}
                }
            }
        }
    }

    fn is_index_key(&self, attribute: &str) -> bool {
        self.indexes.iter().any(|(index, _)| index.key.has(attribute))
    }

    fn note_constants(&mut self) {
        for column in self.columns.iter().filter(|column| column.shape == Shape::Text && column.role.is_none()) {
            let Some(attribute) = column.attribute else { continue };
            let is_constant = column
                .values
                .first()
                .is_some_and(|first| first.is_some() && column.values.iter().all(|it| it == first));
            if is_constant && (DOUBTFUL_MARKERS.has(attribute) || attribute.starts_with('_')) {
                self.decisions.push(format!(
                    "`{}` has one value in the sample, and is drafted as a field that callers give. If it says what kind the item is, make it a `marker`.",
                    column.name
                ));
            }
        }
    }
}

/// Whether each of the column's values is the other's but for case, or with `may_be_a_part` is inside it.
fn is_made_from(column: &Column<'_>, other: &Column<'_>, may_be_a_part: bool) -> bool {
    let text = |value: &Value| Some(Spelling::Lower.write(value).or(Spelling::Plain.write(value))?.into_owned());
    if !may_be_a_part && column.shape != Shape::Text {
        return false;
    }
    let mut distinct = HashSet::new();
    for row in 0..column.values.len() {
        let Some(own) = column.value(row).and_then(text) else { continue };
        let Some(its) = other.value(row).and_then(text) else { return false };
        // A digit or two is inside most ids by chance.
        let is_a_part = may_be_a_part && (its.starts_with(&own) || (own.len() > 2 && its.contains(&own)));
        if own != its && !is_a_part {
            return false;
        }
        distinct.insert(own);
    }
    distinct.len() > 1 || distinct.iter().any(|text| text.len() > 3)
}
