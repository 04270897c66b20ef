use std::path::{Path, PathBuf};

use leadkey_tests::{Backend, Setup, Sidecar, leadkey, on_each_backend, run};
use serde_json::{Value, json};

use super::{Folder, list, parsed, text};

pub const LIBRARY: &str = include_str!("../../../examples/import/library.json");

/// Serves a draft over its items, and reads each entity's through the draft's own scan.
async fn served(draft: &Value, items: &Path) -> (Sidecar, Vec<Value>) {
    let mut setup = Setup::new(Backend::Engine).schema(text(draft, "schema"));
    for table in list(draft, "tables").iter().map(|table| table.as_str().unwrap()) {
        setup = setup.seed_file(table, items.join(format!("{table}.json")));
    }
    let (sidecar, mut all) = (setup.start().await, Vec::new());
    for entity in list(draft, "entities") {
        let read = sidecar
            .user("any", "admin")
            .pages(&format!("Scan{}", text(entity, "name")), json!({}), "items")
            .await
            .concat();
        assert_eq!(read.len(), entity["items"], "{entity}");
        all.extend(read);
    }
    (sidecar, all)
}

async fn imported(model: &str, options: &str) -> (Value, Sidecar, Vec<Value>) {
    let folder = Folder::with(&[("model.json", model)]);
    let draft = parsed(&folder.run(&format!("import model.json --json --items items --to draft.proto{options}")).ok());
    assert_eq!(folder.read("draft.proto"), text(&draft, "schema"));
    folder.run("check draft.proto").ok();
    let (sidecar, items) = served(&draft, &folder.0.path().join("items")).await;
    (draft, sidecar, items)
}

/// A model of one table, whose items are given in plain JSON with DynamoDB's only for other types than text.
pub fn model(keys: &[&str], items: impl IntoIterator<Item = Value>) -> String {
    let typed = |(name, value): (&String, &Value)| {
        (name.clone(), if value.is_string() { json!({"S": value}) } else { value.clone() })
    };
    let items = Vec::from_iter(
        items.into_iter().map(|item| Value::Object(item.as_object().unwrap().iter().map(typed).collect())),
    );
    let key = |at: usize| keys.get(at).map(|name| json!({"AttributeName": name, "AttributeType": "S"}));
    json!({"DataModel": [{"TableName": "things", "KeyAttributes": {"PartitionKey": key(0), "SortKey": key(1)}, "TableData": items}]}).to_string()
}

#[track_caller]
pub fn assert_has(draft: &Value, parts: &[&str]) {
    let schema = text(draft, "schema");
    parts.iter().for_each(|part| assert!(schema.contains(part), "{part} in\n{schema}"));
}

#[tokio::test]
async fn without_a_word_on_tenants_only_an_administrator_reads_anything() {
    let (draft, sidecar, _) = imported(LIBRARY, "").await;
    assert_has(
        &draft,
        &["DECIDE: Whose items are these?", r#"partition: "BRANCH#{branch_id}#MEMBER#{member_id}" sort: "{due}""#],
    );
    let book = json!({"branch_id": "york", "book_id": "0141"});
    assert_eq!(sidecar.user("any", "admin").call("GetBook", book.clone()).await.ok()["year"], "1817");
    let ann = sidecar.user_with_scopes("york", "ann", &[]);
    let methods =
        Vec::from_iter(text(&draft, "schema").split("rpc ").skip(1).map(|rest| rest.split('(').next().unwrap()));
    assert_eq!(methods.len(), 15);
    for method in methods {
        ann.call(method, json!({})).await.refused("NOT_ALLOWED");
    }
}

#[tokio::test]
async fn a_named_tenant_confines_each_caller() {
    let (draft, sidecar, _) = imported(LIBRARY, " --tenant branch_id").await;
    let [decision] = list(&draft, "decisions") else { panic!("{draft}") };
    assert!(decision.as_str().unwrap().starts_with("Loan: Only the key of index `GSI1` holds `member_id`"));
    let [leeds, york] = ["leeds", "york"].map(|tenant| sidecar.user_with_scopes(tenant, "ann", &[]));
    assert_eq!(leeds.call("GetBook", json!({"book_id": "0199"})).await.ok()["title"], "Middlemarch");
    york.call("GetBook", json!({"book_id": "0199"})).await.refused("NOT_FOUND");
    york.call("ScanBook", json!({})).await.refused("NOT_ALLOWED");
    let due = json!({"member_id": "m17", "from": {"year": 2030, "month": 1, "day": 24}});
    assert_eq!(leeds.pages("ListLoanByMemberId", due, "items").await.concat()[0]["book_id"], "0199");
    let all = york.call("ListAllByBookId", json!({"book_id": "0141"})).await.ok();
    assert_eq!((list(&all, "book").len(), list(&all, "loan").len()), (1, 1));
}

#[tokio::test]
async fn values_in_keys_are_not_taken_for_labels() {
    let tenant_first = ["acme", "globex", "initech"].into_iter().flat_map(|org| {
        (1..4).map(move |n| json!({"pk": format!("{org}#u{}", n + 3), "sk": format!("ORDER#{n:05}#{}", ["OPEN", "PAID"][n % 2]), "number": {"N": n.to_string()}}))
    });
    let (draft, ..) = imported(&model(&["pk", "sk"], tenant_first), " --shared").await;
    assert_has(&draft, &[r#"partition: "{pk_1}#{pk_2}" sort: "ORDER#{number|pad:5}#{sk_2}""#]);

    let codes = (b'A'..=b'Z').map(|letter| json!({"pk": format!("{0}{0}#1", char::from(letter)), "name": "x"}));
    let (draft, ..) = imported(&model(&["pk"], codes), " --shared").await;
    assert_eq!(list(&draft, "entities").len(), 1);

    let folded = ["Ann Lee", "Bob#Ray"].map(
        |name| json!({"PK": format!("user:{}", name.to_lowercase().replace('#', "")), "Name": name.replace('#', "")}),
    );
    assert_has(&imported(&model(&["PK"], folded), " --shared").await.0, &[r#""user:{name|lower}""#]);
}

#[tokio::test]
async fn any_name_stays_text() {
    let names = [
        "a\"b",
        "a\\",
        "line\nbreak",
        "*/ } option",
        "{id}",
        "名前",
        "año",
        "9lives",
        "message",
        "page_size",
        "a-b",
        "a_b",
        "aB",
        "google",
        "nul\0",
        "\u{202e}rtl",
        "it's",
        "// leadkey:allow unused-index",
        "not",
    ];
    let members = || names.iter().map(|name| (name.to_string(), json!({"S": name})));
    let mut item = Value::Object(members().collect());
    item["key \"}\n"] = "{x}#\"1\"".into();
    item["nested"] = json!({"M": Value::Object(members().collect())});

    item["EntityType"] = "kind \"}; // \n".into();
    let (draft, _, read) = imported(&model(&["key \"}\n"], [item]).replace("things", "my table\\n_uniques"), "").await;
    let values = Vec::from_iter(read[0].as_object().unwrap().values());
    assert!(names.iter().all(|name| values.contains(&&json!(name))), "{read:?}");
    assert_eq!(read[0]["nested"].as_object().unwrap().len(), names.len());
    assert!(!text(&draft, "schema").contains(['\0', '\u{202e}']));
    assert_has(&draft, &["Map `my_table_uniques_1` to it"]);
}

#[tokio::test]
async fn each_type_reads_and_mixed_ones_are_pointed_out() {
    let first = json!({
        "id": "1", "mixed": "text", "price": {"N": "1"}, "huge": {"N": "99999999999999999999999999"}, "gone": {"NULL": true},
        "when": "2030-01-02T03:04:05.678Z", "vague": "2030-01-02", "tags": {"SS": ["a"]}, "odds": {"NS": ["0.5"]}, "blob": {"B": "AQI="},
        "grid": {"L": [{"L": [{"N": "1"}]}]}, "gaps": {"L": [{"S": "a"}, {"NULL": true}]}, "lines": {"L": [{"M": {"n": {"N": "2"}}}]},
        "scores": {"M": {"2030": {"N": "7"}}},
    });
    let second =
        json!({"id": "2", "mixed": {"N": "5"}, "price": {"N": "1.10"}, "vague": "soon", "when": {"NULL": true}});
    let (draft, _, mut read) = imported(&model(&["id"], [first, second]), " --shared").await;
    read.sort_by_key(|item| item["id"].to_string());
    let expected = json!({
        "id": "1", "mixed": "text", "price": "1", "huge": "99999999999999999999999999", "gone": null, "when": "2030-01-02T03:04:05.678Z",
        "vague": "2030-01-02", "tags": ["a"], "odds": [0.5], "blob": "AQI=", "grid": [[1.0]], "gaps": ["a", null], "lines": [{"n": "2"}],
        "scores": {"2030": "7"},
    });
    assert_eq!(read, [expected, json!({"id": "2", "mixed": 5.0, "price": "1.1", "vague": "soon"})]);
    assert_has(&draft, &["DECIDE: `mixed` is stored as N and S"]);
}

#[tokio::test]
async fn whatever_the_keys_are_every_item_is_read() {
    let mut random = fastrand::Rng::with_seed(8);
    let pieces = ["USER", "user", "#", "#", "|", ":", "_", "-", "7", "42", "{", "é", "2030-01-02", "ORDER#", "$a"];
    for _ in 0..40 {
        let mut word = || String::from_iter((0..random.usize(1..5)).map(|_| pieces[random.usize(..pieces.len())]));
        let items = Vec::from_iter(
            (0..12).map(|at| json!({"PK": word(), "SK": word(), format!("a{}", at % 3): word(), "type": word()})),
        );
        let folder = Folder::with(&[("model.json", &model(&["PK", "SK"], items))]);
        let draft = parsed(&folder.run("import model.json --json --items .").ok());
        let schema = leadkey_schema::Schema::from_sources(&[("draft.proto", text(&draft, "schema"))]).unwrap();
        for item in folder.read("things.json").lines().map(|line| serde_json::from_str(line).unwrap()) {
            assert_eq!(schema.entities.iter().filter(|entity| schema.recognize(entity, &item).is_some()).count(), 1);
        }
    }
}

#[tokio::test]
async fn facets_name_the_entities_and_keys_of_items_that_are_listed_with_the_table() {
    let songs = ["1", "2"].map(|id| json!({"Id": id, "Part": "Details", "Title": "t"}));
    let plays = ["Play-7", "Play-8"].map(|part| json!({"Id": "1", "Part": part, "Seconds": {"N": "3"}}));
    let mut model = parsed(&model(&["Id", "Part"], songs.into_iter().chain(plays)));
    let facet = |name, alias, attribute| json!({"FacetName": name, "KeyAttributeAlias": {"PartitionKeyAlias": "SongId", "SortKeyAlias": alias}, "NonKeyAttributes": [attribute]});
    model["DataModel"][0]["TableFacets"] =
        json!([facet("Song", "Part", "Title"), facet("Play", "PlayId", "Seconds"), facet("Like", "By", "At")]);
    let (draft, ..) = imported(&model.to_string(), " --shared").await;
    assert_has(
        &draft,
        &[r#""{song_id}" sort: "Details""#, r#""{song_id}" sort: "Play-{play_id}""#, "Facet \"Like\" has no items"],
    );
}

#[tokio::test]
async fn maps_and_lists_that_are_not_in_dynamodb_json_are_read_as_they_seem_to_be_meant() {
    let maps = [
        json!({"M": {"city": {"S": "York"}, "floors": {"L": [{"N": "2"}]}}}),
        json!({"M": {"city": "York", "floors": [2]}}),
        json!({"M": {"M": {"city": {"S": "York"}, "floors": {"L": {"L": [{"N": 2}]}}}}}),
        json!({"M": r#"{"city": "York", "floors": [{"N": "2"}]}"#}),
    ];
    let items = maps.iter().enumerate().map(|(at, map)| json!({"id": at.to_string(), "home": map}));
    let (draft, _, read) = imported(&model(&["id"], items), " --shared").await;
    assert!(
        read.len() == 4 && read.iter().all(|item| item["home"] == json!({"city": "York", "floors": ["2"]})),
        "{read:?}"
    );
    assert_has(&draft, &["DECIDE: 3 of the model's items hold plain JSON"]);
    let broken = model(&["id"], [json!({"id": "1", "home": {"M": {"floors": {"N": "two"}}}})]);
    Folder::with(&[("model.json", &broken)]).run("import model.json").failed(&["attribute \"home\"", "`two`", "line"]);
}

#[test]
fn a_model_without_items_gives_its_declared_attributes() {
    let model = LIBRARY.replace("\"TableData\"", "\"Ignored\"");
    let draft = parsed(&Folder::with(&[("model.json", &model)]).run("import model.json --json").ok());
    assert_has(
        &draft,
        &["has no items to learn from", r#"attribute: "Year" encoding: NUMBER"#, r#"partition: "{gsi1_pk}""#],
    );
}

#[test]
fn a_mistake_is_named_and_nothing_is_overwritten() {
    let folder = Folder::with(&[("model.json", LIBRARY), ("mine.proto", "edited")]);
    folder.run("import model.json --to mine.proto").failed(&["mine.proto exists"]);
    assert_eq!(folder.read("mine.proto"), "edited");
    folder.run("import model.json --tenant branch").failed(&["`branch_id`"]);
    folder.run("import model.json --tenant due").failed(&["must be text or an integer"]);
    folder.run("import model.json --package a;b").failed(&["not a package name"]);
    let teams = ["Go", "C#"].map(|team| json!({"PK": format!("TEAM#{team}#u17"), "team": team, "user": "u17"}));
    folder.write("teams.json", model(&["PK"], teams));
    folder.run("import teams.json --tenant team").failed(&["can hold the key's delimiter"]);
    for (model, cause) in [
        ("[1]", "NoSQL Workbench"),
        (r#"{"DataModel": []}"#, "no table"),
        (&LIBRARY[..500], "line"),
        (&LIBRARY.replacen(r#""SK": {"S": "DETAILS"}, "#, "", 1), "item 1 of its data"),
        (&LIBRARY.replace(r#""N"}"#, r#""Number"}"#), "has the type \"Number\""),
    ] {
        folder.write("model.json", model);
        folder.run("import model.json").failed(&[cause]);
    }
}

on_each_backend! {
    async fn a_live_table_is_sampled_for_its_keys_indexes_and_entities(backend) {
        let shop = Setup::shop(backend).start().await;
        for tenant in ["acme", "globex"] {
            let ann = shop.user(tenant, "ann");
            for sku in ["A1", "B2", "C3"] {
                ann.call("CreateProduct", json!({"product": {"sku": sku, "stock": 5, "price": "1.5"}})).await.ok();
                let order = json!({"order": {"customer_id": "ann", "lines": [{"sku": sku, "quantity": 1}]}});
                ann.with_idempotency_key(sku).call("PlaceOrder", order).await.ok();
            }
        }
        let items = shop.path("items");
        let draft = parsed(&shop.run(&["import", "--table", "shop", "--json", "--tenant", "t_id", "--items", items.to_str().unwrap()]).ok());
        assert_has(&draft, &[r#""T#{$tenant}#PRODUCT#{sku}" sort: "PRODUCT""#, r#"sort: "{create_time}#{order_id}""#, r#"key: "entityType" value: "Order""#]);
        assert_eq!(served(&draft, &items).await.1.len(), 12);
        assert!(shop.run(&["import", "--table", "shop", "--sample", "5"]).stderr.contains("all 5 sampled items"));
        shop.run(&["import", "--table", "absent"]).failed(&["no table `absent`"]);
    }
}

fn published() -> PathBuf {
    std::env::var_os("LEADKEY_TEST_MODELS").expect("LEADKEY_TEST_MODELS is set").into()
}

#[tokio::test]
#[ignore = "needs the published models"]
async fn published_models_from_workbench_import_and_read_their_items() {
    let models = published();
    for (file, count, parts) in [
        (
            "an-online-shop/AnOnlineShop_14.json",
            19,
            &[r#""o#{order_id}" sort: "sh#{shipment_id}""#, "WarehouseItem {", "1 of 3 sampled items"][..],
        ),
        ("device-state-log/DeviceStateLog_7.json", 11, &[r#""d#{device_id}" sort: "{state}#{date}""#]),
        (
            "recurring-payments/RecurringPaymentsSchema.json",
            2,
            &[r#""ACC#{account_id}" sort: "SUB#{sub_id}#SKU#{sku}""#],
        ),
    ] {
        let (draft, _, items) = imported(&std::fs::read_to_string(models.join(file)).unwrap(), "").await;
        assert_has(&draft, parts);
        assert_eq!(items.len(), count);
    }
}

#[tokio::test]
#[ignore = "needs the published models"]
async fn published_models_without_a_workbench_file_are_sampled_and_read() {
    let models = published();
    for (name, table, count, part) in [
        ("electrodb-task-manager", "electro", 1105, "$task-manager#officename_{office_name|lower}"),
        ("saas-factory-sharded", "DDBFGACItemsTable", 6, "{shard_id_1}-{$shard}"),
    ] {
        let setup = Setup::new(Backend::Dynoxide).schema_file(format!("tests/models/{name}.proto"));
        let deployment = setup.seed_file(table, models.join(name).join("items.json")).deploy();
        // As a new user would: the AWS environment, and no configuration.
        let (mut import, items) = (leadkey(), deployment.path("items"));
        import.envs(leadkey_tests::aws_environment(deployment.url().unwrap()));
        let draft = parsed(&run(import.args(["import", "--json", "--table", table, "--items"]).arg(&items)).ok());
        assert_has(&draft, &[part]);
        assert_eq!(served(&draft, &items).await.1.len(), count);
    }
}
