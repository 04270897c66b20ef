//! Exact search: one pass over a partition of a vector index, in constant memory.

mod score;

use leadkey_store::capacity::search_units;
use leadkey_store::{Capacity, Hits, Item, Metered, Result, Search, validate_search};

use self::score::Scorer;
use crate::error::damage;
use crate::format::{item, key, vector};
use crate::partitions::Access;
use crate::read::{ReadTarget, Reader};

/// DynamoDB bills no search as less.
const LEAST_BYTES: u64 = 1024;

impl Reader<'_> {
    pub fn search(self, search: &Search) -> Result<Metered<Hits>> {
        let table = self.catalog.table(&search.table)?;
        let definition = validate_search(&table.definition, search)?;
        let source = ReadTarget::of(table, Some(&search.index))?;
        let collection = key::collection(source.space, source.key, &search.equal);
        let (hash, partitions) = (key::hash(&collection), table.serving(source.index));
        partitions.admit(Access::Read, hash, source.key, &search.equal)?;
        let filters: Vec<_> = search.equal.iter().filter(|(name, _)| !source.key.has(name)).collect();
        let passes = |held: Item| filters.iter().all(|(name, value)| held.get(name) == Some(value));

        let mut scorer = Scorer::new(definition.distance, &search.vector);
        let last_place = search.top_k as usize - 1;
        let (mut closest, mut bytes) = (Vec::<(f32, fjall::Slice)>::new(), 0);
        for row in self.view.rows(collection.clone()..key::after_all(collection.clone())) {
            let (key, row) = row?;
            bytes += item::size(&row) as u64;
            if bytes > search.most_bytes {
                closest.clear();
                break;
            }
            let (held, floats) = vector::split(definition, &row)?;
            if !filters.is_empty() && !passes(item::decode(held)?) {
                continue;
            }
            let score = scorer.score(floats);
            let stays_ahead = |(other, _): &(f32, _)| scorer.rank(*other) <= scorer.rank(score);
            if !closest.get(last_place).is_some_and(stays_ahead) {
                closest.truncate(last_place);
                closest.insert(closest.partition_point(stays_ahead), (score, key));
            }
        }

        let mut hits = Hits { items: Vec::with_capacity(closest.len()), bytes: bytes.max(LEAST_BYTES) };
        for (score, key) in closest {
            let row = self.view.get(&key::indexed_item(table.record.space, &collection, &key))?;
            let item = item::decode(&row.ok_or_else(|| damage("a vector index names no item"))?)?;
            let wanted = item.into_iter().filter(|(name, _)| search.attributes.contains(name));
            hits.items.push((wanted.collect(), score.into()));
        }
        let units = search_units(hits.bytes);
        partitions.charge(Access::Read, hash, units);
        Ok(Metered { value: hits, capacity: Capacity::of(&search.table, Some(&search.index), units, 0.0) })
    }
}
