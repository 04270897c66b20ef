//! Five published data models, served on their own items by the schemas in `tests/models`.
//!
//! `LEADKEY_TEST_MODELS` names a folder with a folder for each: `table.json` (a CreateTable request), `items.json` and
//! `expected.json` (read cases with their native requests and results).

use std::collections::HashMap;
use std::path::PathBuf;

use leadkey_schema::Schema;
use leadkey_schema::types::ScopeSet;
use leadkey_store::Item;
use leadkey_tests::{Backend, Caller, Setup, Sidecar, repository};
use prost_reflect::{DynamicMessage, Kind, SerializeOptions};
use serde_json::{Value, json};

struct Model {
    folder: PathBuf,
    /// Its text, for a case that changes it.
    schema: String,
    table: Value,
    items: Vec<Value>,
}

impl Model {
    fn all() -> Vec<Self> {
        let root = PathBuf::from(std::env::var_os("LEADKEY_TEST_MODELS").expect("LEADKEY_TEST_MODELS is set"));
        let load = |path: PathBuf| {
            let folder = root.join(path.file_stem().unwrap());
            let (table, items) = (read(folder.join("table.json")), read(folder.join("items.json")));
            Self { folder, schema: std::fs::read_to_string(path).unwrap(), table, items }
        };
        schemas().into_iter().map(load).collect()
    }

    fn table_name(&self) -> &str {
        self.table["TableName"].as_str().unwrap()
    }

    async fn serve(&self, backend: Backend) -> Sidecar {
        let setup = Setup::new(backend).schema(&self.schema);
        super::start(setup.seed_file(self.table_name(), self.folder.join("items.json"))).await.0
    }

    fn key_of(&self, item: &Value) -> Value {
        let attributes = self.table["KeySchema"].as_array().unwrap().iter();
        attributes.map(|key| item[key["AttributeName"].as_str().unwrap()]["S"].clone()).collect()
    }

    /// The table key of each item, by the message that the item reads as.
    fn keys_by_message(&self) -> HashMap<String, Value> {
        let schema = Schema::from_sources(&[("model.proto", &self.schema)]).unwrap();
        let message = |item: &Value| {
            let mut item: Item = serde_json::from_value(item.clone()).unwrap();
            let recognized = schema.entities.iter().find_map(|entity| Some((entity, schema.recognize(entity, &item)?)));
            let ((entity, recognized), mut encoded) = (recognized.unwrap(), Vec::new());
            entity.hydrate(&schema, &mut item, &recognized).unwrap();
            schema.messages.encode(entity.message, &item, ScopeSet::ALL, &mut encoded).unwrap();
            let descriptor = schema
                .pool
                .all_messages()
                .find(|it| it.name() == entity.name && it.package_name().starts_with("models"));
            let message = DynamicMessage::decode(descriptor.unwrap(), encoded.as_slice()).unwrap();
            let options = SerializeOptions::new().use_proto_field_name(true);
            canonical(message.serialize_with_options(serde_json::value::Serializer, &options).unwrap())
        };
        let keys: HashMap<_, _> = self.items.iter().map(|item| (message(item), self.key_of(item))).collect();
        assert_eq!(keys.len(), self.items.len());
        keys
    }

    /// The items in a TRAP case's partition from its first day to the end of its last, worked out from the raw items.
    fn through_last_day(&self, case: &Value) -> Vec<Value> {
        let mut indexes = self.table["GlobalSecondaryIndexes"].as_array().unwrap().iter();
        let index = indexes.find(|index| index["IndexName"] == case["request"]["IndexName"]).unwrap();
        let [partition, sort] = [0, 1].map(|at| index["KeySchema"][at]["AttributeName"].as_str().unwrap());
        let values = case["request"]["ExpressionAttributeValues"].as_object().unwrap();
        let mut bounds =
            Vec::from_iter(values.iter().filter(|(name, _)| *name != ":pk").map(|(_, it)| it["S"].as_str().unwrap()));
        bounds.sort();
        let within = |key: &str| key >= bounds[0] && (key <= bounds[1] || key.starts_with(bounds[1]));
        let matches = |item: &&Value| item[partition] == values[":pk"] && item[sort]["S"].as_str().is_some_and(within);
        self.items.iter().filter(matches).map(|item| self.key_of(item)).collect()
    }
}

fn schemas() -> Vec<PathBuf> {
    let folder = std::fs::read_dir(repository().join("tests/models")).unwrap();
    folder.map(|entry| entry.unwrap().path()).collect()
}

fn read<T: serde::de::DeserializeOwned>(path: PathBuf) -> T {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn canonical(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}

fn sorted(values: &[Value]) -> Vec<String> {
    let mut texts = Vec::from_iter(values.iter().cloned().map(canonical));
    texts.sort();
    texts
}

fn upper_camel(name: &str) -> String {
    name.split('_').flat_map(|word| [word[..1].to_uppercase(), word[1..].into()]).collect()
}

/// A case's parameters, in the types of the method's request.
fn request(caller: &Caller, method: &str, params: &Value, page_size: u32) -> Value {
    let mut request = json!({});
    let shard = params["shardId"].as_str().and_then(|id| id.rsplit_once('-'));
    for field in caller.method(method).input().fields() {
        let (param, kind) = (&params[field.json_name()], field.kind());
        request[field.name()] = match (field.name(), kind.as_message().map(|it| it.name()), param.as_str()) {
            ("page_size", ..) => page_size.into(),
            ("shard_tenant", ..) => shard.unwrap().0.into(),
            ("shard", ..) => shard.unwrap().1.into(),
            (_, Some("Timestamp"), Some(time)) => format!("{time}{}", &"T00:00:00Z"[time.len() - 10..]).into(),
            (_, Some("Date"), Some(day)) => {
                let parts = day.split('-').map(|part| part.parse::<u32>().unwrap());
                ["year", "month", "day"].into_iter().zip(parts).collect()
            }
            (_, _, Some(name)) if matches!(kind, Kind::Enum(_)) => name.to_uppercase().into(),
            _ => param.clone(),
        };
    }
    request
}

/// Every entity in the method's answers, in order, with its field's name. `NOT_FOUND` is none.
async fn entities(caller: &Caller, method: &str, mut request: Value) -> Vec<(String, Value)> {
    let (output, mut found) = (caller.method(method).output(), Vec::new());
    loop {
        let reply = caller.call(method, request.clone()).await;
        if output.get_field_by_name("next_page_token").is_none() {
            return Vec::from_iter((reply.outcome() != "NOT_FOUND").then(|| (String::new(), reply.ok())));
        }
        let page = reply.ok();
        for field in output.fields().filter(|field| field.kind() != Kind::String) {
            let is_wrapper = field.kind().as_message().unwrap().oneofs().len() > 0;
            let Some(value) = page.get(field.name()) else { continue };
            for element in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                let member = element.as_object().unwrap().iter().next().filter(|_| is_wrapper);
                found.push(
                    member.map_or((field.name().into(), element.clone()), |(name, it)| (name.clone(), it.clone())),
                );
            }
        }
        let Some(token) = page.get("next_page_token") else { return found };
        request["page_token"] = token.clone();
    }
}

/// Keys in a form that is the same for every order that the case allows.
fn settled(case: &Value, keys: &[Value]) -> Vec<String> {
    if case["ordered"] == false {
        return sorted(keys);
    }
    let mut keys = Vec::from_iter(keys.iter().map(Value::to_string));
    for tie in case["ties"].as_array().into_iter().flatten() {
        let tie: Vec<usize> = serde_json::from_value(tie.clone()).unwrap();
        keys.get_mut(tie[0]..=tie[tie.len() - 1]).unwrap_or_default().sort();
    }
    keys
}

async fn every_case_gives_the_expected_items(backend: Backend) {
    let (mut cases, mut denied, mut whole_days) = (0, 0, 0);
    for model in Model::all() {
        let (mut sidecar, keys_by_message) = (model.serve(backend).await, model.keys_by_message());
        for case in read::<Vec<Value>>(model.folder.join("expected.json")) {
            let (method, params) = (upper_camel(case["pattern"].as_str().unwrap()), &case["params"]);
            if let Some(count) = params["shards"][1].as_u64() {
                sidecar.write("schema.proto", model.schema.replace("count: 10", &format!("count: {count}")));
                sidecar.reload().await.unwrap();
            }
            let caller = sidecar.user(params["tenant"].as_str().unwrap_or("anyone"), "ann");
            cases += 1;
            if case["must_deny"] == true {
                caller.call(&method, request(&caller, &method, params, 0)).await.refused("NOT_ALLOWED");
                denied += 1;
                continue;
            }
            let keys = async |method: &str, page_size| {
                let found = entities(&caller, method, request(&caller, method, params, page_size)).await;
                Vec::from_iter(found.into_iter().map(|(_, entity)| keys_by_message[&canonical(entity)].clone()))
            };
            let expected = case["keys"].as_array().unwrap();
            for page_size in [0, 1] {
                assert_eq!(
                    settled(&case, &keys(&method, page_size).await),
                    settled(&case, expected),
                    "{method} {params}"
                );
                if case["note"].as_str().is_some_and(|note| note.starts_with("TRAP")) || method == "TeamHiredBetween" {
                    let found = keys(&format!("{method}OfDays"), page_size).await;
                    assert_eq!(sorted(&found), sorted(&model.through_last_day(&case)), "{method} {params}");
                    assert!(found.len() > expected.len());
                    whole_days += page_size;
                }
            }
        }
    }
    assert_eq!((cases, denied, whole_days), (54, 1, 3));
}

async fn writing_back_every_item_leaves_it_identical(backend: Backend) {
    for model in Model::all() {
        let mut sidecar = model.serve(backend).await;
        let read = entities(&sidecar.user("anyone", "ann"), "ScanAll", json!({})).await;
        assert_eq!(read.len(), model.items.len());
        let mut callers = HashMap::new();
        for (field, entity) in read {
            let tenant = entity["tenant"].as_str().unwrap_or("anyone");
            let caller = callers.entry(tenant.to_owned()).or_insert_with(|| sidecar.user(tenant, "ann"));
            assert_eq!(caller.call(&format!("Put{}", upper_camel(&field)), entity.clone()).await.ok(), entity);
        }
        let (after, before) = (sorted(&sidecar.items(model.table_name()).await), sorted(&model.items));
        assert_eq!(after.len(), before.len());
        after.iter().zip(&before).for_each(|(after, before)| assert_eq!(after, before));
    }
}

macro_rules! where_the_models_are {
    ($($module:ident: $backend:ident),*) => {$(
        mod $module {
            #[tokio::test]
            #[ignore = "needs LEADKEY_TEST_MODELS"]
            async fn every_case_gives_the_expected_items() {
                super::every_case_gives_the_expected_items(super::Backend::$backend).await;
            }

            #[tokio::test]
            #[ignore = "needs LEADKEY_TEST_MODELS"]
            async fn writing_back_every_item_leaves_it_identical() {
                super::writing_back_every_item_leaves_it_identical(super::Backend::$backend).await;
            }
        }
    )*};
}

mod published {
    use super::*;

    where_the_models_are!(engine: Engine, dynoxide: Dynoxide, moto: Moto);
}

#[test]
fn the_model_schemas_are_sound() {
    let sound = Vec::from_iter(schemas().into_iter().map(|path| Schema::load(&[path], &[]).unwrap()));
    assert_eq!(sound.len(), 5);
}
