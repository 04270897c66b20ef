//! Large values that are kept as objects: what a call does with them, and what keeping them costs.

use std::time::Duration;

use leadkey_schema::expr::Edit;
use leadkey_schema::{EntityId, Method, Schema, Step, Verb};
use leadkey_store::capacity::read_units;

use super::traffic::Calls;
use super::{MONTH_SECONDS, Typicals};

/// What a call does with objects.
#[derive(Clone, Copy, Default)]
pub struct Requests {
    pub puts: f64,
    pub gets: f64,
    /// The objects that it replaces or deletes, which are kept for the retention.
    pub orphaned: Stock,
}

/// Some objects.
#[derive(Clone, Copy, Default)]
pub struct Stock {
    pub count: f64,
    pub bytes: f64,
    /// To read the item of each, as a pass of the collector does.
    pub read_units: f64,
}

/// When the collector runs, and how long it keeps an orphan.
#[derive(Clone, Copy)]
pub struct Collection {
    pub interval: Duration,
    pub retention: Duration,
}

impl Stock {
    pub fn add(&mut self, other: Self, times: f64) {
        self.count += times * other.count;
        self.bytes += times * other.bytes;
        self.read_units += times * other.read_units;
    }

    fn one(object_bytes: usize, item_bytes: usize) -> Self {
        Self { count: 1.0, bytes: object_bytes as f64, read_units: read_units(item_bytes, true) }
    }

    /// The objects that stored items refer to.
    pub fn live(typicals: &Typicals) -> Self {
        let mut all = Self::default();
        for typical in typicals.values() {
            typical.objects.iter().for_each(|(_, bytes)| all.add(Self::one(*bytes, typical.bytes), typical.count));
        }
        all
    }
}

impl Collection {
    pub fn passes_a_month(self) -> f64 {
        MONTH_SECONDS / self.interval.as_secs_f64()
    }
}

impl Requests {
    /// `returned` has how many items of each entity a read gives.
    pub fn of(
        schema: &Schema,
        method: &Method,
        calls: &Calls,
        typicals: &Typicals,
        returned: &[(EntityId, f64)],
    ) -> Self {
        let objects = |entity| {
            typicals
                .get(&entity)
                .into_iter()
                .flat_map(|it| it.objects.iter().map(|(field, bytes)| (*field, Stock::one(*bytes, it.bytes))))
        };
        let is_shown = |entity, field| !method.response.omits(entity, field);
        let mut requests = Self::default();
        for (entity, count) in returned {
            requests.gets += count * objects(*entity).filter(|(field, _)| is_shown(*entity, *field)).count() as f64;
        }
        let writes =
            method.operation.steps().iter().filter(|_| matches!(method.operation, leadkey_schema::Operation::Write(_)));
        for (step, (field, object)) in writes.flat_map(|step| objects(step.entity).map(move |object| (step, object))) {
            let (entity, count) =
                (&schema[step.entity], step.for_each.as_ref().and(calls.items).map_or(1.0, f64::from));
            let new = match step.verb {
                Verb::Create => 1.0,
                verb => calls.new_items.filter(|_| verb.may_create()).map_or(0.0, |share| share.0),
            };
            let is_named =
                calls.sets.as_ref().is_none_or(|names| names.iter().any(|name| entity.fields[field].name == name));
            let is_given = step.values.iter().any(|binding| binding.field == field);
            let is_replaced = (is_given && is_named) || is_edited(step, field, |edit| matches!(edit, Edit::Set(_)));
            let is_dropped = step.removes_item || is_edited(step, field, |edit| *edit == Edit::Remove);
            requests.puts += count
                * if is_replaced {
                    1.0
                } else if is_given {
                    new
                } else {
                    0.0
                };
            requests.orphaned.add(object, if is_replaced || is_dropped { count * (1.0 - new) } else { 0.0 });
            // A value that the request gave is answered from memory.
            let is_fetched = step.returned && is_shown(step.entity, field) && !is_replaced && step.verb != Verb::Put;
            requests.gets += if is_fetched { count * (1.0 - new) } else { 0.0 };
        }
        requests
    }
}

fn is_edited(step: &Step, field: usize, is_it: fn(&Edit) -> bool) -> bool {
    step.apply.iter().any(|clause| clause.target.field == field && is_it(&clause.edit))
}
