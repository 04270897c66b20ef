//! Partitions that take too much traffic, or grow without end.

use leadkey_schema::expr::Expr;
use leadkey_schema::template::Slot;
use leadkey_schema::types::{Proto, Role};
use leadkey_schema::{Entity, Key};
use leadkey_store::Value;
use leadkey_store::limits::{PARTITION_BYTES, PARTITION_WRITE_UNITS};

use super::{COARSE_PARTITION_KEY, Review, UNBOUNDED_COLLECTION};
use crate::listed;
use crate::site::Site;

/// How many values a part of a key takes.
#[derive(Clone, Copy, PartialEq)]
enum Spread {
    Tenant,
    Flag,
    Choice,
    /// A day, or an hour: many in time, and one at any moment.
    Period,
    Wide,
}

fn spread(entity: &Entity, slot: &Slot) -> Spread {
    // A midnight, and the last minute of its hour.
    let stored = |seconds: i64| slot.scalar.store(Value::from(1_699_920_000 + seconds)).ok();
    match slot.scalar.proto {
        _ if slot.field.is_some_and(|field| entity.fields[field].role == Role::Tenant) => Spread::Tenant,
        Proto::Bool => Spread::Flag,
        Proto::Enum(_) => Spread::Choice,
        Proto::Date => Spread::Period,
        Proto::Timestamp if stored(0) == stored(59 * 60) => Spread::Period,
        _ => Spread::Wide,
    }
}

/// What the partition key is made of, where none of its parts has many values.
fn coarse_parts(entity: &Entity, key: &Key) -> Option<String> {
    let words = |slot| match spread(entity, slot) {
        Spread::Tenant => Some("the tenant"),
        Spread::Flag => Some("a boolean"),
        Spread::Choice => Some("an enum"),
        Spread::Period => Some("a date"),
        Spread::Wide => None,
    };
    let mut parts = key.partition_slots().map(words).collect::<Option<Vec<_>>>()?;
    parts.dedup();
    Some(if parts.is_empty() { "a constant".into() } else { parts.join(" and ") })
}

/// The parts of the table key that tell apart the items in one partition of `key`, and have no end of values.
fn open_slots<'a>(entity: &'a Entity, key: &'a Key) -> impl Iterator<Item = (&'a Slot, usize)> {
    let is_open = |slot| matches!(spread(entity, slot), Spread::Wide | Spread::Period);
    let slots = entity.key.slots().filter(move |slot| is_open(slot));
    slots.filter_map(|slot| Some((slot, slot.field?))).filter(|(_, field)| !key.partition_holds(*field))
}

impl Review<'_> {
    pub(super) fn coarse_partitions(&mut self, entity: &Entity) {
        let table = self.schema.table_of(entity);
        let own_partitions =
            entity.indexes.iter().filter(|key| key.index.is_some_and(|at| table.indexes[at].is_global()));
        for key in [&entity.key].into_iter().chain(own_partitions) {
            // A partition with a handful of items, such as a tenant's settings, is as fine as it can be.
            let (Some(parts), Some((slot, _))) = (coarse_parts(entity, key), open_slots(entity, key).next()) else {
                continue;
            };
            let (name, by) = (&entity.name, &slot.name);
            let place = key.index.map(|at| format!(" in index `{}`", table.indexes[at].name)).unwrap_or_default();
            self.warn(
                COARSE_PARTITION_KEY,
                Site::key(self.schema, entity, key),
                format!("the partition key of `{name}`{place} is only {parts}, so many items share one partition, which takes at most {PARTITION_WRITE_UNITS} write units a second"),
                format!("add a field with many values to the partition, or `#{{$shard}}` with `shards: {{ count: 8 by: \"{by}\" }}`"),
            );
        }
    }

    pub(super) fn unbounded_collection(&mut self, entity: &Entity) {
        let table = self.schema.table_of(entity);
        let locals = Vec::from_iter(table.indexes.iter().filter(|index| index.local).map(|index| &index.name));
        let is_time = |slot: &Slot| matches!(slot.scalar.proto, Proto::Timestamp | Proto::Date);
        if locals.is_empty() || entity.expire_time.is_some() || entity.key.partition_slots().any(is_time) {
            return;
        }
        let writers = self.writers(entity);
        // Such as a revision's number, which another step counts up.
        let is_counted = |field: usize| {
            let is_from_a_step =
                |binding: &leadkey_schema::Binding| binding.field == field && matches!(binding.value, Expr::Step(..));
            writers.iter().any(|(_, step)| step.key.iter().any(is_from_a_step))
        };
        let is_crowded = coarse_parts(entity, &entity.key).is_some();
        let grows = |(slot, field): &(&Slot, usize)| {
            is_crowded || is_time(slot) || entity.fields[*field].role == Role::GeneratedId || is_counted(*field)
        };
        let Some((slot, _)) = open_slots(entity, &entity.key).find(grows) else { return };
        self.warn(
            UNBOUNDED_COLLECTION,
            Site::key(self.schema, entity, &entity.key),
            format!(
                "a partition gains an item of `{}` for each new `{}` and nothing expires them, but a table with a local index ({}) refuses writes to a partition past {} GB",
                entity.name,
                slot.name,
                listed(locals),
                PARTITION_BYTES >> 30,
            ),
            "make the index global, put a period such as the month in the partition key, or add an EXPIRE_TIME field",
        );
    }
}
