//! An operation, and its outcome with everything that DynamoDB leaves unspecified taken out.

use std::sync::Arc;

use leadkey_store::*;

use super::generate::tables;
use crate::engine::fixture::sorted;

#[derive(Debug, Clone)]
pub enum Operation {
    Get(ItemKey, bool),
    BatchGet(Text, Vec<Item>, bool),
    TransactGet(Vec<ItemKey>),
    /// Is followed to its last page.
    Query(Query),
    /// Is followed through every segment.
    Scan(Scan),
    Write(Write),
    Transact(Vec<Write>, String),
    BatchPut(Text, Vec<Item>),
}

#[derive(Debug, Clone)]
pub struct Outcome {
    pub items: Result<Vec<Option<Item>>>,
    /// Table, index, read units and write units, in order.
    pub units: Vec<(Text, Option<Text>, f64, f64)>,
    /// The items that the operation could have changed, read back.
    pub stored: Vec<Option<Item>>,
}

impl Outcome {
    /// Why the request was invalid, if it was.
    pub fn refusal(&self) -> Option<&str> {
        if let Err(Error::Invalid(reason)) = &self.items { Some(reason) } else { None }
    }

    /// Whatever it cost, and however a refusal is worded.
    pub fn same_effect(&self, other: &Self) -> bool {
        (self.items == other.items || self.refusal().and(other.refusal()).is_some()) && self.stored == other.stored
    }
}

pub fn table(name: &str) -> TableDefinition {
    tables().into_iter().find(|table| table.name == name).unwrap()
}

impl Operation {
    pub fn writes(&self) -> &[Write] {
        match self {
            Self::Write(write) => std::slice::from_ref(write),
            Self::Transact(writes, _) => writes,
            _ => &[],
        }
    }

    /// The valid keys that it writes to.
    pub fn targets(&self) -> Vec<ItemKey> {
        let mut targets = Vec::from_iter(self.writes().iter().map(|write| write.target.clone()));
        if let Self::BatchPut(name, items) = self {
            targets.extend(items.iter().map(|item| ItemKey { table: name.clone(), key: table(name).key.of(item) }));
        }
        targets.retain(|target| validate_key(&table(&target.table).key, &target.key).is_ok());
        targets
    }

    pub async fn stored(&self, store: &dyn Store) -> Vec<Option<Item>> {
        let mut items = Vec::new();
        for target in self.targets() {
            // An item that cannot be read back shows as one with the error in it.
            let unreadable = |error: Error| Some(Item::from_iter([("unreadable", error.to_string().as_str().into())]));
            items.push(store.get(&target, true).await.map_or_else(unreadable, |found| found.value));
        }
        items
    }

    pub async fn run(&self, store: &dyn Store) -> Outcome {
        let mut capacity = Capacity::default();
        let items = self.items(store, &mut capacity).await;
        let charges = capacity.charges().iter().filter(|charge| charge.read_units + charge.write_units > 0.0).cloned();
        let mut units = Vec::from_iter(charges.map(|each| (each.table, each.index, each.read_units, each.write_units)));
        units.sort_by(|a, b| (&a.0, &a.1).cmp(&(&b.0, &b.1)));
        Outcome { items, units, stored: self.stored(store).await }
    }

    async fn items(&self, store: &dyn Store, capacity: &mut Capacity) -> Result<Vec<Option<Item>>> {
        fn paid<T>(answer: Metered<T>, capacity: &mut Capacity) -> T {
            capacity.merge(&answer.capacity);
            answer.value
        }
        let items = match self {
            Self::Get(key, consistent) => return Ok(vec![paid(store.get(key, *consistent).await?, capacity)]),
            Self::TransactGet(keys) => return Ok(paid(store.transact_get(keys).await?, capacity)),
            Self::Write(write) => return Ok(vec![paid(store.write(Arc::new(write.clone())).await?, capacity)]),
            Self::Transact(writes, token) => {
                paid(store.transact(writes[..].into(), token).await?, capacity);
                vec![]
            }
            Self::BatchGet(table, keys, consistent) => {
                sorted(paid(store.batch_get(table, keys, *consistent).await?, capacity).items)
            }
            Self::BatchPut(table, items) => paid(store.batch_put(table, items).await?, capacity),
            Self::Query(query) => {
                let mut pages = pages(async |after| store.query(&Query { after, ..query.clone() }).await).await?;
                // Whether a full last page points to an empty one is unspecified.
                if pages.len() > 1 {
                    pages.pop_if(|last| last.value.items.is_empty());
                }
                let (definition, several) = (table(&query.table), pages.len() > 1);
                let key = query.index.as_ref().map_or(&definition.key, |name| &definition.index(name).unwrap().key);
                let items = Vec::from_iter(pages.into_iter().flat_map(|page| paid(page, capacity).items));
                // So is the order of items with one index key, and with it the page that pays for each.
                let ties = Vec::from_iter(items.chunk_by(|a, b| key.of(a) == key.of(b)));
                if several && ties.len() < items.len() {
                    *capacity = Capacity::default();
                }
                ties.into_iter().flat_map(|tie| sorted(tie.to_vec())).collect()
            }
            Self::Scan(scan) => {
                let mut all = Vec::new();
                for segment in 0..scan.segments {
                    all.extend(pages(async |after| store.scan(&Scan { segment, after, ..scan.clone() }).await).await?);
                }
                if let [only] = &all[..] {
                    capacity.merge(&only.capacity);
                }
                sorted(all.into_iter().flat_map(|page| page.value.items))
            }
        };
        Ok(items.into_iter().map(Some).collect())
    }
}

async fn pages(read: impl AsyncFn(Option<Item>) -> Result<Metered<Page>>) -> Result<Vec<Metered<Page>>> {
    let mut pages = vec![read(None).await?];
    while let Some(last) = pages.last().unwrap().value.last.clone() {
        if pages.len() == 200 {
            return Err(Error::Failed("the pages do not end".into()));
        }
        pages.push(read(Some(last)).await?);
    }
    Ok(pages)
}
