//! The proof that a schema fits an item: a get finds it, and a `create` of its fields would store the same.

use std::collections::HashSet;

use leadkey_planner::stored::Stored;
use leadkey_schema::{EntityId, Schema, Verb};
use leadkey_store::{IndexDefinition, Item, Value};

use super::compare::{Difference, compare};
use super::examine::{Examined, Examiner};
use super::{Counts, Finding, Problem};

pub struct Proof<'a> {
    schema: &'a Schema,
    /// The entities whose stored items some method changes.
    updated: HashSet<EntityId>,
    /// Those whose new items some method gives values of its own, which may be empty.
    filled: HashSet<EntityId>,
}

impl<'a> Proof<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        let (mut updated, mut filled) = (HashSet::new(), HashSet::new());
        for step in schema.methods.iter().flat_map(|method| method.operation.steps()) {
            if matches!(step.verb, Verb::Put | Verb::Update { .. }) {
                updated.insert(step.entity);
            }
            // The version and the update time are set by clauses too.
            let mut targets = step.apply.iter().map(|clause| &schema[step.entity].fields[clause.target.field]);
            if step.verb.may_create() && targets.any(|field| !field.changes_on_every_write()) {
                filled.insert(step.entity);
            }
        }
        Self { schema, updated, filled }
    }

    /// What `examiner` finds, and the item's differences. `deployed` are the indexes that its table has.
    pub fn examine<'e>(
        &self,
        examiner: &Examiner<'e>,
        deployed: &[IndexDefinition],
        item: &Item,
        counts: &mut Counts,
    ) -> Examined<'e> {
        let stored = examiner.resembled(item);
        let mut examined = examiner.examine_as(stored.as_ref(), item, &mut counts.tally);
        let Some((stored, record)) = stored.zip(examined.record.take()) else { return examined };
        if !stored.is_reachable(&record) {
            let detail = "lists show it, but a get, update or delete by its own fields does not find it";
            examined.findings.push(examiner.finding(&stored, Problem::Unreachable, "", detail.into()));
        }
        match stored.rebuilt(&record, examiner.now) {
            Ok(rebuilt) => {
                let compared = compare(self.schema, &stored, &rebuilt, self.may_have_emptied(&stored), deployed);
                for Difference { problem, path, detail, may_be_ours } in compared.differences {
                    examined.findings.push(Finding { may_be_ours, ..examiner.finding(&stored, problem, path, detail) });
                }
                for (path, problem) in compared.agreements {
                    counts.kinds.add_agreement(&stored.entity.name, path, problem);
                }
            }
            // An item with a fault has been reported for that.
            Err(_) if !examined.findings.is_empty() => {}
            Err(error) => {
                let cause = error.message();
                let detail = format!("a create of its fields would be refused, so it is not compared: {cause}");
                examined.findings.push(examiner.finding(&stored, Problem::CreateRefused, "", detail));
            }
        }
        examined
    }

    /// Whether the schema's own methods can have left an empty value in the item that a plain create would not.
    fn may_have_emptied(&self, stored: &Stored<'_, '_>) -> bool {
        let (entity, item) = (stored.entity, stored.item);
        // Every write through Leadkey leaves an etag, a version and an update time, where the entity has them.
        if entity.fields.iter().any(|field| field.changes_on_every_write() && item.get(&field.attribute).is_none()) {
            return false;
        }
        let is_new = entity.version.is_some_and(|at| item.get(&entity.fields[at].attribute) == Some(&Value::from(1)));
        self.filled.contains(&entity.id) || (self.updated.contains(&entity.id) && !is_new)
    }
}
