//! A table `things`, keyed by `pk` and `sk`, with a global index `by-tag`.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use leadkey_engine::{Engine, Settings};
use leadkey_store::*;
use tempfile::TempDir;

pub const TABLE: &str = "things";

pub struct Fixture {
    pub engine: Engine,
    pub settings: Settings,
    folder: TempDir,
}

impl Deref for Fixture {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.engine
    }
}

impl Fixture {
    pub async fn new() -> Self {
        Self::with(Settings::default(), &definition()).await
    }

    pub async fn with(settings: Settings, definition: &TableDefinition) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let engine = Engine::open(folder.path().join("data"), settings.clone()).unwrap();
        engine.create_table(definition).await.unwrap();
        Self { engine, settings, folder }
    }

    pub fn data(&self) -> PathBuf {
        self.beside("data")
    }

    pub fn beside(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn reopen(&mut self) {
        self.engine.close();
        self.engine = Engine::open(self.data(), self.settings.clone()).unwrap();
    }

    pub async fn put(&self, item: Item) {
        self.write(Arc::new(put(item))).await.unwrap();
    }

    pub async fn delete(&self, pk: &str, sk: i64) {
        self.write(Arc::new(change(pk, sk, Change::Delete))).await.unwrap();
    }

    pub async fn put_all(&self, items: impl IntoIterator<Item = Item>) {
        for batch in Vec::from_iter(items).chunks(25) {
            assert_eq!(self.batch_put(TABLE, batch).await.unwrap().value, []);
        }
    }

    pub async fn items(&self) -> Vec<Item> {
        scan_all(&self.engine, TABLE, None).await.unwrap()
    }
}

pub fn definition() -> TableDefinition {
    TableDefinition { name: TABLE.into(), key: schema("pk", Some("sk")), indexes: vec![by_tag()], ttl_attribute: None }
}

pub fn by_tag() -> IndexDefinition {
    IndexDefinition {
        name: "by-tag".into(),
        key: schema("tag", None),
        local: false,
        projection: Projection::All,
        vector: None,
    }
}

/// A text partition key and a numeric sort key.
pub fn schema(partition: &str, sort: Option<&str>) -> KeySchema {
    let attribute = |name: &str, kind| KeyAttribute { name: name.into(), kind };
    KeySchema {
        partition: vec![attribute(partition, Kind::S)],
        sort: sort.map(|name| attribute(name, Kind::N)).into_iter().collect(),
    }
}

pub fn item<const N: usize>(pk: &str, sk: i64, rest: [(&str, Value); N]) -> Item {
    [("pk", pk.into()), ("sk", sk.into())].into_iter().chain(rest).collect()
}

pub fn key(pk: &str, sk: i64) -> ItemKey {
    ItemKey { table: TABLE.into(), key: item(pk, sk, []) }
}

pub fn change(pk: &str, sk: i64, change: Change) -> Write {
    Write { target: key(pk, sk), change, condition: None }
}

pub fn put(item: Item) -> Write {
    let target = ItemKey { table: TABLE.into(), key: definition().key.of(&item) };
    Write { target, change: Change::Put(item), condition: None }
}

pub fn add(pk: &str, attribute: &str, amount: i64) -> Write {
    change(pk, 0, Change::Update(vec![Action::Add(leadkey_store::Path::new(attribute), amount.into())]))
}

pub fn number(item: &Item, attribute: &str) -> i64 {
    item.get(attribute).unwrap().as_number().unwrap().to_i128().unwrap() as i64
}

/// Bytes that do not compress.
pub fn noise(bytes: usize) -> Value {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(bytes as u64).fill(&mut noise);
    Value::B(noise.into())
}

/// In an order that does not depend on the table or index that they came from.
pub fn sorted(items: impl IntoIterator<Item = Item>) -> Vec<Item> {
    let mut items = Vec::from_iter(items);
    items.sort_by_cached_key(|item| BuildHasherDefault::<DefaultHasher>::default().hash_one(item));
    items
}

pub async fn scan_all(store: &dyn Store, table: &str, index: Option<&str>) -> Result<Vec<Item>> {
    let (table, index) = (table.into(), index.map(Text::from));
    let mut scan =
        Scan { table, consistent: index.is_none(), index, segment: 0, segments: 1, limit: 1000, after: None };
    let mut items = Vec::new();
    loop {
        let page = store.scan(&scan).await?.value;
        items.extend(page.items);
        scan.after = page.last;
        if scan.after.is_none() {
            return Ok(sorted(items));
        }
    }
}

pub async fn all_changes(feed: &dyn ChangeFeed) -> Vec<ItemChange> {
    changes_from(feed, &mut FeedStart::Oldest).await
}

/// Leaves `start` at the end of the feed.
pub async fn changes_from(feed: &dyn ChangeFeed, start: &mut FeedStart) -> Vec<ItemChange> {
    let (mut reader, mut changes) = (feed.follow(TABLE, start.clone()).await.unwrap().unwrap(), Vec::new());
    loop {
        let Some(page) = reader.next().await.unwrap() else {
            // The log was trimmed under the reader.
            return Box::pin(changes_from(feed, start)).await;
        };
        changes.extend(page.changes);
        if page.current {
            *start = FeedStart::After(reader.position().clone());
            return changes;
        }
    }
}

/// Checks the index, and the sizes of the partitions, against the table.
pub async fn assert_index_agrees(engine: &Engine) {
    let items = scan_all(engine, TABLE, None).await.unwrap();
    let tagged: Vec<_> =
        items.iter().filter(|item| item.get("tag").is_some_and(|tag| tag.as_text().is_some())).cloned().collect();
    assert!(scan_all(engine, TABLE, Some("by-tag")).await.unwrap() == tagged);
    for (index, items) in [(None, items), (Some("by-tag"), tagged)] {
        let partitions =
            engine.partitions().unwrap().into_iter().filter(|it| it.table == TABLE && it.index.as_deref() == index);
        let counted =
            partitions.fold((0, 0), |(items, bytes), partition| (items + partition.items, bytes + partition.bytes));
        assert_eq!(counted, (items.len() as u64, items.iter().map(Item::size).sum::<usize>() as u64));
    }
}

/// Applies changes, each of which must start from the item that `items` has, and gives the items that are left.
pub fn replay(items: &mut HashMap<Item, Option<Item>>, changes: Vec<ItemChange>) -> Vec<Item> {
    for ItemChange { old, new, .. } in changes {
        let key = definition().key.of(old.as_ref().or(new.as_ref()).unwrap());
        assert!(items.insert(key, new).flatten() == old);
    }
    sorted(items.values().flatten().cloned())
}

pub async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    leadkey_tests::eventually(what, async || holds().await.then_some(())).await;
}

/// Every file under a folder, in order of path.
pub fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

pub fn copy_folder(from: &Path, to: &Path) {
    for path in files(from) {
        let copy = to.join(path.strip_prefix(from).unwrap());
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::copy(path, copy).unwrap();
    }
}

pub fn number_from_environment(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}
