//! Stored bytes: the engine's rows and journal, and the maps that stand for large values.

use std::fs;

use leadkey_blobs::{Body, Home, Packed};
use leadkey_engine::fuzzing::{Head, Journal, LogRecord, Sizes, TableRecord, Token, item, key};
use leadkey_schema::types::{Field, Large};
use leadkey_store::{Item, Store, Value};

use crate::input::Input;
use crate::protos::Proto;
use crate::stage::{Stage, runtime};

const KINDS: [fn(&[u8]); 4] = [rows, values, large_value, journal];

pub fn run(bytes: &[u8]) {
    let mut input = Input(bytes);
    input.pick(&KINDS)(input.rest());
}

pub fn seeds() -> Vec<Vec<u8>> {
    let stage = Stage::new();
    let table = stage.table(&Proto::named("watch/board.proto").schema().tables[0].definition, "");
    let stored = Item::from_iter([("PK", "a".into()), ("SK", "b".into()), ("GSI1PK", "c".into()), ("ttl", 0.into())]);
    for _ in 0..2 {
        stage.runtime.block_on(stage.engine.batch_put(&table.name, std::slice::from_ref(&stored))).unwrap();
    }
    stage.engine.close();
    let directory = stage.folder.path().join("engine");
    let mut journal = fs::read(&crate::protos::find(&directory, ".jnl")[0]).unwrap();
    journal.truncate(2000);

    let (field, large) = large_field();
    let packing = stage.runtime.block_on(leadkey_blobs::pack(field, large, "app", "text ".repeat(99).into())).unwrap();
    let Value::M(mut packed) = packing.stored else { panic!("the value is not compressed") };
    let compressed = item::encode(&packed).to_vec();
    packed.remove("zstd");
    packed.insert("object", format!("app/{:032x}", 1).as_str().into());
    packed.insert("compressed", Value::Bool(true));

    let record = TableRecord::new(table.name, &table.key, 1).encode().unwrap();
    let seeds = [
        (0, item::encode(&stored).to_vec()),
        (0, record),
        (1, vec![9, 2, 1, b'a', 6, 1, 1, 5, 0]),
        (2, compressed),
        (2, item::encode(&packed).to_vec()),
        (3, journal),
    ];
    seeds.map(|(kind, bytes)| [vec![kind], bytes].concat()).into()
}

/// What decodes is encoded as it was understood.
fn rows(row: &[u8]) {
    macro_rules! settles {
        ($($record:ident),*) => {$(
            if let Ok(encoded) = $record::decode(row).map(|record| record.encode()) {
                assert_eq!($record::decode(&encoded).unwrap().encode(), encoded);
            }
        )*};
    }
    settles!(Head, Sizes, Token, LogRecord);
    if let Ok(table) = TableRecord::decode(row) {
        let again = TableRecord::decode(&table.encode().unwrap()).unwrap();
        assert_eq!(again.definition(|_| true).ok(), table.definition(|_| true).ok());
    }
    if let Ok(item) = item::decode(row) {
        check_row(&item);
    }
}

fn check_row(item: &Item) {
    let row = item::encode(item);
    assert_eq!((&item::decode(&row).unwrap(), item::size(&row)), (item, item.size()));
}

/// Any item survives, and keys of two parts sort as their parts do.
fn values(bytes: &[u8]) {
    let mut input = Input(bytes);
    let values = ["a", "b", "c", "d"].map(|name| (name, input.value(0)));
    check_row(&Item::from_iter(values.clone()));
    let [a, b, c, d] = values.map(|(_, value)| value);
    let row_key = |parts: [&Value; 2]| {
        let mut bytes = Vec::new();
        parts.into_iter().for_each(|part| key::push(&mut bytes, part));
        bytes
    };
    if let Some((first, second)) = a.order(&b).zip(c.order(&d)) {
        assert_eq!(row_key([&a, &c]).cmp(&row_key([&b, &d])), first.then(second));
    }
}

fn large_field() -> (&'static Field, Large) {
    let fields = Proto::named("large/large.proto").schema().entities.iter().flat_map(|entity| entity.large_fields());
    fields.map(|(_, field, large)| (field, large)).find(|(_, large)| large.compress).unwrap()
}

/// A reference stays within its folder, and a value that opens has the size that its map gives.
fn large_value(row: &[u8]) {
    let Ok(Ok(Some(packed))) = item::decode(row).map(|map| Packed::of(&Value::M(map))) else { return };
    if let Body::Object { reference, .. } = &packed.body {
        assert!(reference.as_str().split('/').map(|part| !part.is_empty() && !part.contains('.')).eq([true; 2]));
    }
    let (field, large) = large_field();
    let home = Home { table: "app".into(), tenant: None, key: Item::new() };
    if let Ok(plain) = runtime().block_on(leadkey_blobs::open(field, &packed, &home, None)) {
        assert!(plain.len() == packed.size && plain.len() <= large.max_bytes);
        assert_eq!(Packed::of(&packed.to_value()).unwrap(), Some(packed));
    }
}

/// Cutting a journal where it stops being sound, as recovery does, loses no batch.
fn journal(bytes: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |bytes: &[u8]| {
        fs::write(file.path(), bytes).unwrap();
        let mut journal = Journal::open(file.path()).unwrap();
        (std::iter::from_fn(|| journal.next_batch().unwrap()).count(), journal.sound_bytes as usize)
    };
    let (batches, sound_bytes) = read(bytes);
    assert_eq!(read(&bytes[..sound_bytes]), (batches, sound_bytes));
}
