//! From units and bytes to dollars, under each way of paying.

use std::collections::BTreeMap;
use std::ops::Add;

use leadkey_schema::{Method, RECEIPTS_TABLE, Schema};
use leadkey_store::capacity::WRITE_UNIT_BYTES;
use leadkey_store::limits::{PARTITION_BYTES, PARTITION_WRITE_UNITS};
use leadkey_store::{IndexDefinition, TableDefinition, Text};

use super::bill::{Bill, Dollars, MethodCost, OtherCost, Provision, Units};
use super::objects::{Collection, Requests, Stock};
use super::prices::{Class, Prices};
use super::traffic::Traffic;
use super::{DAY_SECONDS, ITEM_OVERHEAD_BYTES, MONTH_SECONDS, Settings, Typicals, Usage};

const GB: f64 = (1u64 << 30) as f64;
const MONTH_HOURS: f64 = MONTH_SECONDS / 3600.0;
/// A unique marker's id and attribute names. It also holds its owner's key.
const MARKER_BYTES: usize = 64;
/// A stream has a shard for each partition, and a new on-demand table has this many.
const FEWEST_SHARDS: f64 = 4.0;

pub(super) struct Ledger<'a> {
    schema: &'a Schema,
    tables: Vec<TableDefinition>,
    prices: Prices,
    /// Provisioned units for each unit a second that is used on average.
    headroom: f64,
    peak: f64,
    /// Mean read and write units a second, for each table and global index.
    rates: BTreeMap<(Text, Option<Text>), (f64, f64)>,
    receipt_bytes: f64,
    /// The objects that lose their item each second.
    orphaned: Stock,
    methods: Vec<MethodCost>,
    other: Vec<OtherCost>,
}

/// A table with a vector index can only be on demand.
fn can_be_provisioned(table: &TableDefinition) -> bool {
    table.indexes.iter().all(|index| index.vector.is_none())
}

impl<'a> Ledger<'a> {
    pub fn new(schema: &'a Schema, traffic: &Traffic, prices: Prices) -> Self {
        let (peak, tables) = (traffic.peak.0, schema.table_definitions());
        let places = tables.iter().flat_map(|table| {
            let indexes = table.indexes.iter().filter(|index| index.is_global()).map(|index| Some(index.name.clone()));
            [None].into_iter().chain(indexes).map(|index| ((table.name.clone(), index), (0.0, 0.0)))
        });
        let (rates, headroom) = (places.collect(), peak / traffic.utilisation.0);
        Self {
            schema,
            tables,
            prices,
            headroom,
            peak,
            rates,
            receipt_bytes: 0.0,
            orphaned: Stock::default(),
            methods: Vec::new(),
            other: Vec::new(),
        }
    }

    pub fn add(&mut self, method: &Method, usage: &Usage, objects: Requests, calls_a_second: f64, cache_hits: f64) {
        let rate = calls_a_second * (1.0 - cache_hits);
        let (mut units, mut dollars) = (
            Units {
                vector_search_bytes: usage.searched_bytes,
                object_puts: objects.puts,
                object_gets: objects.gets,
                ..Units::default()
            },
            Dollars::default(),
        );
        for charge in usage.capacity.charges() {
            let Some(table) = self.tables.iter().find(|table| table.name == charge.table) else { continue };
            let index = charge.index.as_ref().and_then(|name| table.index(name));
            if index.is_some_and(|index| index.vector.is_some()) {
                units.vector_write_bytes += charge.write_units * WRITE_UNIT_BYTES as f64;
                continue;
            }
            let is_declared = self.schema.tables.iter().any(|declared| declared.definition.name == table.name);
            units.read_units += charge.read_units;
            units.write_units += charge.write_units;
            units.index_write_units += if index.is_some() { charge.write_units } else { 0.0 };
            units.housekeeping_write_units += if is_declared { 0.0 } else { charge.write_units };

            let (reads, writes) = (rate * charge.read_units, rate * charge.write_units);
            // A local index draws on its table's capacity.
            let own = self
                .rates
                .entry((table.name.clone(), index.filter(|index| index.is_global()).map(|index| index.name.clone())))
                .or_default();
            *own = (own.0 + reads, own.1 + writes);
            dollars = dollars
                + Dollars::under(&self.prices, |class, is_provisioned| {
                    match is_provisioned && can_be_provisioned(table) {
                        true => provisioned(class, self.headroom * reads, self.headroom * writes),
                        false => {
                            MONTH_SECONDS * (reads * class.million_read_units + writes * class.million_write_units)
                                / 1e6
                        }
                    }
                });
        }
        let per_month = units.times(rate * MONTH_SECONDS);
        let vectors = |class: &Class| {
            (per_month.vector_write_bytes * class.vector_write_gb
                + per_month.vector_search_bytes * class.vector_search_gb)
                / GB
        };
        let requests = (per_month.object_puts * self.prices.million_object_puts
            + per_month.object_gets * self.prices.million_object_gets)
            / 1e6;
        self.orphaned.add(objects.orphaned, rate);
        // A receipt is kept for a day.
        self.receipt_bytes += rate * DAY_SECONDS * usage.receipt_bytes;
        self.methods.push(MethodCost {
            method: method.name.clone(),
            calls: calls_a_second * MONTH_SECONDS,
            cache_hits,
            per_call: units,
            per_month,
            dollars: dollars + Dollars::under(&self.prices, |class, _| vectors(class) + requests),
        });
    }

    pub fn close(mut self, typicals: &Typicals, settings: &Settings<'_>) -> Bill {
        let streamed = self.schema.streamed_tables(settings.invalidates_cache);
        let mut recoverable = 0.0;
        for table in std::mem::take(&mut self.tables) {
            let bytes = self.stored(&table, None, typicals);
            let in_indexes = |wanted: fn(&&IndexDefinition) -> bool| -> f64 {
                table.indexes.iter().filter(wanted).map(|index| self.stored(&table, Some(index), typicals)).sum()
            };
            let gb = (bytes + in_indexes(|_| true)) / GB;
            recoverable += (bytes + in_indexes(|index| index.local)) / GB;
            self.charge(format!("Storage of {}", table.name), gb, "GB", |class, _| gb * class.gb_month);
            if streamed.contains(&table.name) {
                let writes = self.rates.get(&(table.name.clone(), None)).map_or(0.0, |(_, writes)| self.peak * writes);
                let shards = (writes / f64::from(PARTITION_WRITE_UNITS))
                    .max(bytes / PARTITION_BYTES as f64)
                    .ceil()
                    .max(FEWEST_SHARDS);
                let (reads, price) =
                    (shards * MONTH_SECONDS / settings.poll_interval.as_secs_f64(), self.prices.million_stream_reads);
                self.charge(format!("Stream of {}", table.name), reads, "reads", |_, _| reads * price / 1e6);
            }
            self.rates.retain(|(name, _), _| *name != table.name || can_be_provisioned(&table));
        }
        let price = self.prices.recovery_gb_month;
        self.charge("Point-in-time recovery".into(), recoverable, "GB", |_, _| recoverable * price);

        self.objects(typicals, settings.collection);

        // Capacity is bought in whole units, and at least one of each kind.
        let (mut capacity, mut spare) = (Vec::new(), (0.0, 0.0));
        for ((table, index), (reads, writes)) in std::mem::take(&mut self.rates) {
            let [reads, writes] = [reads, writes].map(|mean| self.headroom * mean);
            // Less a hair, so that the error of a division does not buy a unit.
            let [read_units, write_units] = [reads, writes].map(|units| (units - 1e-9).ceil().max(1.0));
            spare = (spare.0 + read_units - reads, spare.1 + write_units - writes);
            capacity.push(Provision { table, index, read_units, write_units });
        }
        let rounding =
            |class: &Class, is_provisioned| if is_provisioned { provisioned(class, spare.0, spare.1) } else { 0.0 };
        self.charge("Rounding up to whole units".into(), spare.0 + spare.1, "units", rounding);

        let dollars = self.methods.iter().map(|cost| cost.dollars).chain(self.other.iter().map(|cost| cost.dollars));
        let priced = std::collections::HashSet::<&Text>::from_iter(self.methods.iter().map(|cost| &cost.method));
        let unpriced = self
            .schema
            .methods
            .iter()
            .map(|method| &method.name)
            .filter(|name| !priced.contains(name))
            .cloned()
            .collect();
        Bill {
            total: dollars.fold(Dollars::default(), Add::add),
            unpriced,
            capacity,
            methods: self.methods,
            other: self.other,
            prices: self.prices,
        }
    }

    fn objects(&mut self, typicals: &Typicals, collection: Collection) {
        let mut all = Stock::live(typicals);
        all.add(self.orphaned, collection.retention.as_secs_f64());
        let (gb, Prices { object_gb_month, million_object_gets, .. }) = (all.bytes / GB, self.prices);
        self.charge("Storage of objects".into(), gb, "GB", |_, _| gb * object_gb_month);
        // The collector reads the start of each object, and then its item. Marking an orphan is a put.
        let (passes, marks) =
            (collection.passes_a_month(), self.orphaned.count * MONTH_SECONDS * self.prices.million_object_puts);
        let checks = |class: &Class, _| {
            (passes * (all.count * million_object_gets + all.read_units * class.million_read_units) + marks) / 1e6
        };
        self.charge("Collecting objects".into(), passes * all.count, "checks", checks);
    }

    fn charge(&mut self, item: String, quantity: f64, unit: &'static str, price: impl Fn(&Class, bool) -> f64) {
        if quantity > 0.0 {
            self.other.push(OtherCost { item, quantity, unit, dollars: Dollars::under(&self.prices, price) });
        }
    }

    /// The bytes in a table, or in one of its indexes.
    fn stored(&self, table: &TableDefinition, index: Option<&IndexDefinition>, typicals: &Typicals) -> f64 {
        let of_entity = |entity: &leadkey_schema::Entity| {
            let (typical, home) = (typicals.get(&entity.id)?, &self.schema.tables[entity.table]);
            let bytes = match index {
                _ if home.uniques.as_ref() == Some(&table.name) => {
                    entity.unique.len() * (MARKER_BYTES + super::stored_bytes(&home.definition.key.of(&typical.item)))
                }
                _ if home.definition.name != table.name || index.is_some_and(|index| !index.holds(&typical.item)) => 0,
                _ => typical.bytes_in(table, index) + ITEM_OVERHEAD_BYTES,
            };
            let share = index.and_then(|index| typical.indexed.get(&index.name)).unwrap_or(&1.0);
            Some(share * typical.count * bytes as f64)
        };
        let receipts = if table.name == RECEIPTS_TABLE { self.receipt_bytes } else { 0.0 };
        self.schema.entities.iter().filter_map(of_entity).fold(receipts, Add::add)
    }
}

fn provisioned(class: &Class, read_units: f64, write_units: f64) -> f64 {
    MONTH_HOURS * (read_units * class.read_unit_hour + write_units * class.write_unit_hour)
}
