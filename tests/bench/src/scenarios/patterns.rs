//! Each kind of pattern on the engine, with small and large items.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use leadkey_tests::Backend;
use tokio::sync::OnceCell;

use crate::data::{Data, Message, id};
use crate::load::{Call, Load, Until, Work};
use crate::measure::{Bench, Figures};
use crate::report::{Report, figure};
use crate::rig::{Rig, cache_of, setup};

const COLUMNS: &[&str] = &["Pattern", "1 KB: calls/s", "CPU a call, µs", "300 KB: calls/s", "CPU a call, µs"];
const SIZES: [Data; 2] = [Data { tenants: 200, ..Data::STANDARD }, Data::LARGE];
/// Short, as the large writes fill a disk at hundreds of megabytes a second.
const RUN_TIME: Duration = Duration::from_millis(150);

type Pattern = (&'static str, fn(Data) -> Work);

const PATTERNS: &[Pattern] = &[
    ("Cached get", |data| data.by_key("GetCached")),
    ("Get", |data| data.by_key("Get")),
    ("Batched get of a folder", |data| skewed(data, get_many)),
    ("Transactional get of 2", |data| skewed(data, get_pair)),
    ("Cached query of a folder", |data| data.by_folder("ListCached")),
    ("Query of a folder", |data| data.by_folder("List")),
    ("Query that filters out half", |data| skewed(data, list_filtered)),
    ("Query of an index", |data| skewed(data, list_by_author)),
    ("Query of 4 shards", |data| skewed(data, list_events)),
    ("Scan of a page", |data| skewed(data, scan)),
    ("Update of one field", |data| skewed(data, update)),
    ("Counter", |data| data.by_key("CountView")),
    ("Put", |data| skewed(data, |data, doc| data.sending("Put", &[doc]))),
    ("Create", |data| data.creating("Create", 1)),
    ("Create with an idempotency key", create_once),
    ("Create with a unique field", |data| data.creating("CreateUnique", 1)),
    ("Transaction of 3 creates", |data| data.creating("CreateAll", 3)),
    ("Batch of 3 creates", |data| data.creating("CreateEach", 3)),
];

pub async fn run(bench: &Bench) -> Result<Report<'_>> {
    let mut report = Report::new(bench, "patterns", COLUMNS);
    let rigs = OnceCell::new();
    let rigs =
        || rigs.get_or_try_init(async || anyhow::Ok([start(bench, SIZES[0]).await?, start(bench, SIZES[1]).await?]));
    let cells = |sizes: Vec<Figures>| sizes.into_iter().flat_map(|size| [size.per_second, size.cpu].map(figure));
    for (name, work) in PATTERNS {
        if report.wants(name) {
            let mut sizes = Vec::new();
            for (rig, data) in rigs().await?.iter().zip(SIZES) {
                sizes.extend(bench.compare_until(Until::Time(RUN_TIME), [&load(rig, data, work(data))]).await?);
            }
            report.row(name, cells(sizes));
        }
    }
    if report.wants("Delete") {
        let mut sizes = Vec::new();
        for (rig, data) in rigs().await?.iter().zip(SIZES) {
            let (calls, first) = (data.docs() / 2, data.docs());
            let creates = load(rig, data, Rc::new(move |serial| data.sending("Create", &[first + serial])));
            creates.run(Until::Calls(calls * (bench.rounds as u64 + 1))).await?;
            let delete = move |serial| data.call("Delete", data.key(first + serial), first + serial, 0);
            sizes.extend(bench.compare_until(Until::Calls(calls), [&load(rig, data, Rc::new(delete))]).await?);
        }
        report.row("Delete", cells(sizes));
    }
    Ok(report)
}

async fn start(bench: &Bench, data: Data) -> Result<Rig> {
    let rig = Rig::loaded(bench, setup(Backend::Engine).config(&cache_of(256)), data).await?;
    let events = load(&rig, data, Rc::new(move |doc| data.sending("CreateEvent", &[doc])));
    events.run(Until::Calls(data.docs())).await?;
    Ok(rig)
}

fn load(rig: &Rig, data: Data, work: Work) -> Load {
    rig.target.load(work).in_flight(4, if data == Data::LARGE { 2 } else { 16 })
}

fn skewed(data: Data, call: fn(Data, u64) -> Call) -> Work {
    Rc::new(move |_| call(data, data.skewed()))
}

fn get_many(data: Data, doc: u64) -> Call {
    let (last, count) = data.folder_end(doc);
    let ids = data.folder_docs(doc).map(id).collect();
    data.call("GetMany", Message { folder: data.folder(doc), ids, ..Message::default() }, last, count)
}

fn get_pair(data: Data, doc: u64) -> Call {
    let (first, (last, _)) = (data.tenant(doc), data.folder_end(doc));
    data.call("GetPair", Message { ids: vec![id(last)], ..data.key(first) }, last, 2)
}

fn list_filtered(data: Data, doc: u64) -> Call {
    let request = Message { folder: data.folder(doc), ..Message::default() };
    data.call("ListFiltered", request, data.tenant(doc), data.folder_end(doc).1 / 2)
}

fn list_by_author(data: Data, doc: u64) -> Call {
    let (last, count) = data.folder_end(doc);
    data.call("ListByAuthor", Message { author: data.author(doc), ..Message::default() }, last, count)
}

fn list_events(data: Data, doc: u64) -> Call {
    let (last, count) = data.folder_end(doc);
    data.call("ListEvents", Message::default(), last, count)
}

/// Which documents come first is the engine's choice.
fn scan(data: Data, doc: u64) -> Call {
    let mut call = data.call("Scan", Message::default(), doc, data.folder_end(doc).1);
    call.expect.holds = "author-of-".into();
    call
}

fn update(data: Data, doc: u64) -> Call {
    let change = Message { views: fastrand::i64(1..5000), ..data.key(doc) };
    data.call("Update", Message { docs: vec![change], ..Message::default() }, doc, 1)
}

fn create_once(data: Data) -> Work {
    let create = data.creating("Create", 1);
    Rc::new(move |serial| Call { idempotency_key: Some(format!("{serial:036}")), ..create(serial) })
}
