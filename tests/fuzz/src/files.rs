//! The files that commands read: items, an export's manifests, NoSQL Workbench models and traffic.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use leadkey_cost as cost;
use leadkey_cost::{Collection, Traffic};
use leadkey_import as import;
use leadkey_import::{Tenancy, workbench};
use leadkey_ops::Job;
use leadkey_schema::{Method, Schema};
use leadkey_store::{Item, KeyAttribute, KeySchema, Kind, TableDefinition};

use crate::input::Input;
use crate::protos::{PROTOS, find};
use crate::stage::Stage;

const ITEM: &str =
    r#"{"id":{"S":"é\n"},"n":{"NS":["1.5","-2e9"]},"m":{"M":{"l":{"L":[{"NULL":true},{"B":"AA=="},{"BOOL":false}]}}}}"#;
const SUMMARY: &str = r#"{"itemCount":0,"outputFormat":"DYNAMODB_JSON","exportType":"FULL_EXPORT"}"#;
const DATA_FILE: &str = r#"{"itemCount":0,"md5Checksum":"1B2M2Y8AsgTpgAmY7PhCfg==","dataFileS3Key":"a/data/empty"}"#;

const KINDS: [fn(&[u8]); 4] = [items, export, model, traffic];

pub fn seeds() -> Vec<Vec<u8>> {
    let texts = [
        format!("\0{ITEM}\n{{\"Item\":{ITEM}}}"),
        format!("\0[{ITEM},\n{ITEM}]"),
        format!("\x01{SUMMARY}\n{DATA_FILE}"),
    ];
    let mut seeds = Vec::from(texts.map(Vec::from));
    let read = |folder, ending| find(folder, ending).into_iter().map(|path| fs::read(path).unwrap());
    seeds.extend(read("examples/import", ".json").map(|model| [vec![2, 0], model].concat()));
    for (number, proto) in PROTOS.iter().enumerate() {
        let written = fs::read_to_string(proto.path.with_file_name("../../traffic.toml")).ok();
        let drafted = proto.schema().methods.iter().step_by(3).map(|method| traffic_of(proto.schema(), method));
        seeds.extend(drafted.chain(written).map(|text| [&[3, number as u8], text.as_bytes()].concat()));
    }
    seeds
}

fn traffic_of(schema: &Schema, method: &Method) -> String {
    let entities = BTreeSet::from_iter(method.operation.entities().into_iter().map(|entity| &schema[entity].name));
    let sizes = String::from_iter(entities.iter().map(|name| format!("{name} = {{ size = \"2 KB\", count = 9 }}\n")));
    let repeats = method.operation.list().is_some() || method.operation.steps().iter().any(|it| it.for_each.is_some());
    let items = if repeats { "items = 2" } else { "" };
    format!("[entities]\n{sizes}[methods.{}]\nper_second = 1\n{items}", method.descriptor.name())
}

pub fn run(bytes: &[u8]) {
    let mut input = Input(bytes);
    input.pick(&KINDS)(input.rest());
}

fn load(stage: &Stage, path: &Path) -> Option<u64> {
    let key = KeySchema { partition: vec![KeyAttribute { name: "id".into(), kind: Kind::S }], sort: Vec::new() };
    let table =
        stage.table(&TableDefinition { name: "items".into(), key, indexes: Vec::new(), ttl_attribute: None }, "");
    match stage.runtime.block_on(leadkey_ops::load(&Job::new(&*stage.engine), &table, path)) {
        Err(error @ leadkey_ops::Error::Store { .. }) => {
            panic!("the store refused what the check had passed: {error}")
        }
        loaded => loaded.ok().map(|loaded| loaded.items),
    }
}

/// A file loads the same however an editor saved it, and an item is written as it is read.
fn items(bytes: &[u8]) {
    let stage = Stage::for_input();
    let path = stage.folder.path().join("items.json");
    let count = |bytes: &[u8]| fs::write(&path, bytes).map(|()| load(&stage, &path)).unwrap();
    let loaded = count(bytes);
    if let (Some(_), Ok(text)) = (loaded, str::from_utf8(bytes)) {
        let saved = format!("\u{feff}{}\r\n", text.trim_start_matches('\u{feff}').replace('\n', "\r\n"));
        assert_eq!(count(saved.as_bytes()), loaded);
    }
    if let Some(Ok(item)) = serde_json::Deserializer::from_slice(bytes).into_iter::<Item>().next() {
        assert_eq!(serde_json::from_str::<Item>(&serde_json::to_string(&item).unwrap()).unwrap(), item);
    }
}

/// The export has one data file, which is empty.
fn export(bytes: &[u8]) {
    let (stage, mut input) = (Stage::for_input(), Input(bytes));
    let folder = stage.folder.path().join("export");
    fs::create_dir_all(folder.join("data")).unwrap();
    let files = [("manifest-summary.json", input.line()), ("manifest-files.json", input.rest()), ("data/empty", b"")];
    files.into_iter().for_each(|(name, contents)| fs::write(folder.join(name), contents).unwrap());
    assert_eq!(load(&stage, &folder).unwrap_or(0), 0);
}

/// A draft compiles, and accounts for every item of the model.
fn model(bytes: &[u8]) {
    let mut input = Input(bytes);
    let tenancy = input.pick(&[Tenancy::Undecided, Tenancy::Shared, Tenancy::In(vec!["PK".into()])]).clone();
    let Ok(samples) = workbench::read(&String::from_utf8_lossy(input.rest())) else { return };
    let Ok(draft) = import::draft(&samples, &tenancy, None) else { return };
    Schema::from_sources(&[("draft.proto", &draft.schema)]).unwrap();
    let items: usize = samples.iter().map(|sample| sample.items.len()).sum();
    assert_eq!(draft.entities.iter().map(|entity| entity.items).sum::<usize>(), items);
}

/// Traffic is refused, or costs a finite amount.
fn traffic(bytes: &[u8]) {
    let mut input = Input(bytes);
    let proto = input.pick(&PROTOS);
    let Some(traffic) = toml::from_slice::<Traffic>(input.rest()).ok().filter(|it| !it.methods.is_empty()) else {
        return;
    };
    let (day, prices) = (Duration::from_hours(24), Default::default());
    let collection = Collection { interval: day, retention: day };
    let settings = cost::Settings { prices: &prices, invalidates_cache: true, collection, poll_interval: day };
    if let Ok(bill) = cost::estimate(proto.compile(), &traffic, settings) {
        for dollars in [bill.total.on_demand, bill.total.provisioned] {
            assert!(dollars.is_finite() && dollars >= 0.0, "{bill}");
        }
        assert!(!bill.to_string().is_empty());
    }
}
