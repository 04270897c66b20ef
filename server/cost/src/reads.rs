//! What a read costs when the cache does not answer it.

use leadkey_schema::{EntityId, Key, List, Method, Schema, Search, Selection, Step};
use leadkey_store::Capacity;
use leadkey_store::capacity::read_units;

use super::traffic::Calls;
use super::typical::Typical;
use super::{Typicals, Usage};

/// DynamoDB bills a search for at least this.
const LEAST_SEARCH_BYTES: usize = 1024;

pub struct Reads<'a> {
    pub schema: &'a Schema,
    pub typicals: &'a Typicals,
    pub method: &'a Method,
    pub calls: &'a Calls,
}

impl Reads<'_> {
    fn typical(&self, entity: EntityId) -> Result<&Typical, String> {
        self.typicals.get(&entity).ok_or_else(|| format!("`{}` has no size", self.schema[entity].name))
    }

    /// Items got by key, each rounded up alone.
    fn fetch(&self, entity: EntityId, count: f64, consistent: bool, capacity: &mut Capacity) -> Result<(), String> {
        let units = count * read_units(self.typical(entity)?.bytes, consistent);
        capacity.add(&self.schema.table_of(&self.schema[entity]).name, None, units, 0.0);
        Ok(())
    }

    /// A transaction reads consistently, and is billed twice.
    pub fn gets(&self, steps: &[Step], together: bool) -> Result<Usage, String> {
        let mut usage = Usage::default();
        for step in steps {
            let count = step.for_each.as_ref().and(self.calls.items).map_or(1.0, f64::from);
            let (entity, reads) = (&self.schema[step.entity], if together { 2.0 * count } else { count });
            let is_moving = entity.key.formerly.is_some();
            self.fetch(step.entity, reads, together || step.consistent || is_moving, &mut usage.capacity)?;
            // An item that has moved is first looked for under its former key.
            if is_moving {
                usage.capacity.add(&self.schema.table_of(entity).name, None, reads * read_units(0, true), 0.0);
            }
            usage.returned.extend(step.returned.then_some((step.entity, count)));
        }
        Ok(usage)
    }

    pub fn list(&self, list: &List) -> Result<Usage, String> {
        let (table, outputs) = (&self.schema.tables[list.table].definition, &self.method.response.outputs);
        let index = list.index.map(|index| &table.indexes[index]);
        let singles = outputs.iter().filter(|output| !output.repeated).count() as f64;
        let items = self.calls.items.map_or(singles, f64::from);
        let page = match outputs.iter().any(|output| output.repeated) {
            true => {
                f64::from(self.calls.page_size.filter(|size| *size > 0).unwrap_or(u32::MAX).min(list.largest_page()))
            }
            false => singles,
        };
        if items > page && list.selections.iter().all(|selection| selection.filter.conjuncts().is_empty()) && !list.scan
        {
            return Err(format!("`items` is what one call reads, and a page holds {page}; count each page as a call"));
        }
        // A full page has more behind it, and Leadkey reads ahead on each shard. A short one has read all that there is.
        let (shards, former_shards) = (self.shards(list, |key| Some(key)), self.shards(list, Key::former));
        let consistent = list.consistent || (former_shards > 0 && index.is_none());
        let from_each = match items >= page {
            true => List::share_of(items + f64::from(u8::from(list.page_token.is_some())), shards),
            false => items / shards as f64,
        };
        // An output that holds one item takes one, and the others share the rest.
        let repeated = outputs.len() as f64 - singles;
        let share = |is_repeated| match items.max(singles).max(1.0) {
            _ if repeated == 0.0 => 1.0 / singles,
            all if is_repeated => (all - singles) / repeated / all,
            all => 1.0 / all,
        };
        let (mut usage, mut mean_bytes) = (Usage::default(), 0.0);
        for output in outputs {
            let share = share(output.repeated);
            mean_bytes += share * self.typical(output.entity)?.bytes_in(table, index) as f64;
            if list.fetches {
                self.fetch(output.entity, share * from_each * shards as f64, list.consistent, &mut usage.capacity)?;
            }
            usage.returned.push((output.entity, share * items.min(page)));
        }
        // Items do not divide evenly: some shards have one more than the others.
        let units = |items: f64| shards as f64 * read_units((items * mean_bytes).round() as usize, consistent);
        let units = (1.0 - from_each.fract()) * units(from_each.floor()) + from_each.fract() * units(from_each.ceil());
        let units = units + former_shards as f64 * read_units(0, consistent);
        usage.capacity.add(&table.name, index.map(|index| &*index.name), units, 0.0);
        Ok(usage)
    }

    /// How many a query reads by one form of its key.
    fn shards(&self, list: &List, form: fn(&Key) -> Option<&Key>) -> usize {
        let of_selection = |selection: &Selection| {
            let entity = &self.schema[selection.entity];
            let key = form(entity.key_in(list.index)?)?;
            Some(if list.scan { usize::from(!key.is_former) } else { selection.partitions(entity, key) as usize })
        };
        list.selections.iter().filter_map(of_selection).max().unwrap_or(0)
    }

    pub fn search(&self, search: &Search) -> Result<Usage, String> {
        let searched = self.calls.searched.map_or(0, |size| size.0).max(LEAST_SEARCH_BYTES);
        let (entity, results) = (search.selection.entity, f64::from(search.results(self.calls.items)));
        let mut usage =
            Usage { searched_bytes: searched as f64, returned: vec![(entity, results)], ..Usage::default() };
        if search.fetches {
            self.fetch(entity, results, false, &mut usage.capacity)?;
        }
        Ok(usage)
    }
}
