use leadkey_schema::{Operation, Schema};
use leadkey_tests::{leadkey, run};
use serde_json::Value;

use super::{Folder, list, parsed, schemas_in, text};
use crate::shop::SCHEMA as SHOP;

/// One entity, in three indexes that have these options, or in none.
fn schema(index_options: Option<&str>) -> String {
    let each = |line: &dyn Fn(&str, u8) -> String| {
        String::from_iter(index_options.iter().flat_map(|it| [1, 2, 3].map(|n| line(it, n))))
    };
    let indexes = each(&|options, n| format!(r#"index: {{ name: "GSI{n}" partition_key: "G{n}" {options} }}"#));
    let keys = each(&|_, n| format!(r#"index: {{ name: "GSI{n}" partition: "T#{{$tenant}}#{n}#{{id}}" }}"#));
    format!(
        r#"syntax = "proto3"; import "leadkey/v1/options.proto";
        option (leadkey.v1.table) = {{ name: "docs" partition_key: "PK" {indexes} }};
        message Doc {{
          option (leadkey.v1.entity) = {{ key: {{ partition: "T#{{$tenant}}#{{id}}" }} {keys} }};
          string id = 1;
          string body = 2;
        }}
        message Id {{ string id = 1; }}
        service Docs {{
          rpc Create(Doc) returns (Doc) {{ option (leadkey.v1.pattern) = {{ create: {{ entity: "Doc" }} }}; }}
          rpc Get(Id) returns (Doc) {{ option (leadkey.v1.pattern) = {{ get: {{ entity: "Doc" consistent: true }} }}; }}
          rpc Peek(Id) returns (Doc) {{ option (leadkey.v1.pattern) = {{ get: {{ entity: "Doc" }} cache: {{ max_age: "5s" }} }}; }}
        }}"#
    )
}

pub(super) fn bill(schema: &str, traffic: &str) -> Value {
    parsed(
        &Folder::with(&[("app.proto", schema), ("traffic.toml", traffic)])
            .run("cost traffic.toml app.proto --json")
            .ok(),
    )
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() - expected).abs() <= 1e-6 * expected.max(1.0), "{found} is not {expected}");
}

fn other<'a>(bill: &'a Value, item: &str) -> &'a Value {
    list(bill, "other").iter().find(|cost| cost["item"] == item).unwrap_or_else(|| panic!("no {item} in {bill:#}"))
}

#[test]
fn a_6_kb_item_costs_6_write_units_24_with_three_full_indexes_and_9_with_keys_only_ones() {
    for (indexes, units) in [(None, 6.0), (Some(""), 24.0), (Some("keys_only: true"), 9.0)] {
        let bill = bill(&schema(indexes), "entities.Doc.size = '6 KB'\nmethods.Create.per_second = 1");
        assert_near(&bill["methods"][0]["per_call"]["write_units"], units);
        assert_near(&bill["methods"][0]["per_call"]["index_write_units"], units - 6.0);
    }
    let one_byte_more = bill(&schema(None), "entities.Doc.size = 6145\nmethods.Create.per_second = 1");
    assert_near(&one_byte_more["methods"][0]["per_call"]["write_units"], 7.0);
}

#[test]
fn a_hundred_consistent_reads_of_it_a_second_are_518_point_4_million_units_in_30_days() {
    let traffic = "entities.Doc.size = '6 KB'\nmethods.Get.per_second = 100";
    let bill = bill(&schema(None), traffic);
    let get = &bill["methods"][0];
    assert_near(&get["per_month"]["read_units"], 518_400_000.0);
    assert_near(&get["dollars"]["on_demand"], 64.80);
    assert_near(&get["dollars"]["on_demand_infrequent_access"], 80.352);
    // 200 units a second at 70% are 286, beside the one unit that each other kind and table must have.
    assert_near(&bill["total"]["provisioned"], 720.0 * (287.0 * 0.00013 + 2.0 * 0.00065));

    let printed = Folder::with(&[("app.proto", &schema(None)), ("t.toml", traffic)]).run("cost t.toml app.proto").ok();
    for shown in ["518.4M", "64.80", "Not in the traffic file: Create, Peek.", "Cheapest: Provisioned, at $27.80"] {
        assert!(printed.contains(shown), "{shown} in {printed}");
    }
}

#[test]
fn cache_hits_are_free_and_peaks_are_provisioned_for() {
    let traffic = "peak = 5\nutilisation = 0.5\nentities.Doc.size = '6 KB'\nmethods.Peek = { per_day = 8_640_000, cache_hits = 0.9 }";
    let bill = bill(&schema(None), traffic);
    assert_near(&bill["methods"][0]["per_month"]["read_units"], 25_920_000.0);
    assert_near(&bill["capacity"][0]["read_units"], 100.0);
    assert!(bill["total"]["on_demand"].as_f64() < bill["total"]["provisioned"].as_f64());
}

#[test]
fn storage_counts_indexes_and_receipts_and_prices_can_be_overridden() {
    let traffic = "entities.Doc = { size = 924, count = 1_048_576, indexed.GSI3 = 0.5 }
        methods.Create = { per_second = 1, idempotency_keys = 0.5 }
        prices = { standard.gb_month = 2, standard.million_write_units = 1, recovery_gb_month = 0 }";
    let bill = bill(&schema(Some("")), traffic);
    assert_near(&other(&bill, "Storage of docs")["dollars"]["on_demand"], 3.5 * 2.0);
    assert_near(&other(&bill, "Storage of docs")["dollars"]["provisioned_infrequent_access"], 3.5 * 0.10);
    assert_near(&other(&bill, "Point-in-time recovery")["dollars"]["on_demand"], 0.0);
    let receipts = other(&bill, "Storage of leadkey_receipts")["quantity"].as_f64().unwrap() * f64::from(1 << 30);
    assert!((900.0..1200.0).contains(&(receipts / 43_200.0)), "{receipts}");
    // Half of the calls write 1 and three index entries; the others are transactions with a receipt.
    assert_near(&bill["methods"][0]["dollars"]["on_demand"], 2.592 * (4.0 + 7.0) / 2.0);
}

#[test]
fn searches_watches_and_objects_are_priced() {
    let traffic = "entities.Note.size = 600
        entities.File = { size = 400, count = 1024, fields.content = '1 MB' }
        methods.FindNotes = { per_second = 1, searched = '1 GB' }
        methods.PutNote.per_second = 1
        methods.WatchNotes.per_second = 1
        methods.PutFile.per_day = 1024
        methods.GetFile.per_second = 1
        methods.ListFiles = { per_second = 1, items = 5 }";
    let bill = bill(super::metered::SCHEMA, traffic);
    let method = |name: &str| list(&bill, "methods").iter().find(|it| text(it, "method").ends_with(name)).unwrap();
    assert_near(&method("FindNotes")["dollars"]["provisioned"], 2_592_000.0 * 0.002);
    assert_near(
        &method("PutNote")["dollars"]["provisioned"],
        2.592 * (0.125 + 0.625) + 2_592_000.0 / 1_048_576.0 * 0.52,
    );
    assert_near(&other(&bill, "Stream of notes")["dollars"]["on_demand"], 4.0 * 4.0 * 2.592 * 0.20);
    assert_near(&method("PutFile")["per_call"]["object_puts"], 1.0);
    assert_near(&method("GetFile")["dollars"]["on_demand"], 2.592 * (0.5 * 0.125 + 0.40));
    assert_near(&method("ListFiles")["per_call"]["object_gets"], 0.0);
    // Each day's replaced objects are kept for 36.
    assert_near(&other(&bill, "Storage of objects")["quantity"], 37.0);
    assert!(list(&bill, "capacity").iter().all(|place| place["table"] != "notes"));
}

#[test]
fn every_method_of_every_schema_here_can_be_priced() {
    let mut refusals = Vec::new();
    for path in ["examples", "tests/e2e/patterns", "tests/e2e/planner", "tests/e2e/tenancy", "tests/models"]
        .into_iter()
        .flat_map(schemas_in)
    {
        let (schema, mut traffic) = (Schema::load(std::slice::from_ref(&path), &[]).unwrap(), String::new());
        for entity in &schema.entities {
            let large = entity.large_fields().map(|(_, field, _)| format!("fields.{} = 300\n", field.name));
            traffic +=
                &format!("[entities.'{}']\nsize = 1000\n{}", entity.descriptor.full_name(), String::from_iter(large));
        }
        for method in &schema.methods {
            let repeats = method.operation.steps().iter().any(|step| step.for_each.is_some());
            let extra = match &method.operation {
                Operation::Search(_) => "searched = '1 MB'",
                Operation::List(_) => "items = 1",
                _ if repeats => "items = 2",
                _ => "",
            };
            let creates = method
                .operation
                .steps()
                .iter()
                .any(|it| it.verb.may_create() && it.verb != leadkey_schema::Verb::Create);
            let new = if creates { "new_items = 0.5" } else { "" };
            traffic += &format!("[methods.'{}']\nper_second = 1\n{extra}\n{new}\n", method.name);
        }
        let folder = Folder::with(&[("traffic.toml", &traffic)]);
        let output = run(leadkey().current_dir(&folder.0).args(["cost", "traffic.toml"]).arg(&path));
        refusals.extend((output.code != Some(0)).then_some((path, output.stderr)));
    }
    assert_eq!(refusals, []);
}

#[test]
fn no_budget_limits_the_calls_that_are_priced() {
    let traffic = "entities.Doc.size = '390 KB'
        entities.Tally.size = 100
        methods.ViewEach = { per_second = 1, items = 100 }
        methods.Count.per_second = 1
        methods.View.per_second = 1";
    let bill = bill(super::metered::SCHEMA, traffic);
    assert_near(&bill["methods"][2]["per_call"]["write_units"], 100.0 * 2.0 * 390.0);
}

#[test]
fn a_mistake_in_the_traffic_is_named() {
    let folder = Folder::with(&[("shop.proto", SHOP)]);
    for (traffic, cause) in [
        ("", "lists no method"),
        ("methods.GetProdcut.per_second = 1", "did you mean `GetProduct`?"),
        ("methods.GetProduct.per_secnod = 1", "traffic.toml:3: unknown key `per_secnod`; did you mean `per_second`?"),
        ("methods.GetProduct.per_second = '1'", "expected a number"),
        ("methods.GetProduct.per_second =\u{a0}1", "non-breaking space"),
        ("methods.GetProduct = {}", "either `per_second` or `per_day`"),
        ("methods.GetProduct.per_second = -1", "from zero up"),
        ("methods.GetProduct.per_second = nan", "from zero up"),
        ("methods.GetProduct = { per_second = 1, cache_hits = 90 }", "from 0 to 1"),
        ("methods.Restock = { per_second = 1, cache_hits = 0.5 }", "only for a method with `cache`"),
        ("methods.UpdateProduct = { per_second = 1, sets = ['nmae'] }", "did you mean `name`?"),
        ("methods.ListOrders.per_second = 1", "how many `items`"),
        ("methods.ListOrders = { per_second = 1, items = 500 }", "a page holds 100"),
        ("methods.PlaceOrder = { per_second = 1, items = 150 }", "more than 100 actions"),
        ("methods.PlaceOrder = { per_second = 1, items = 4_000_000_000 }", "at most 1000"),
        ("methods.GetProduct.per_second = 1\nmethods.'Shop/GetProduct'.per_second = 1", "listed twice"),
        ("methods.GetProduct.per_second = 1\nentities.Product.fields.name = '2 KB'", "more than its `size`"),
        ("methods.GetProduct.per_second = 1\nentities.Product.fields.name = '1,5 KB'", "`1,5 KB` is not a size"),
    ] {
        folder.write("traffic.toml", format!("entities.Product.size = 500\nentities.Order.size = 500\n{traffic}"));
        folder.run("cost traffic.toml shop.proto").failed(&["traffic.toml", cause]);
    }
    folder.write("traffic.toml", "methods.GetProduct.per_second = 1");
    folder.run("cost traffic.toml shop.proto").failed(&["add `[entities.Product]`"]);
}

#[test]
fn all_that_the_traffic_lacks_is_named_at_once_and_only_once() {
    let traffic =
        "entities.Product.count = 5\n[methods]\nGetProduct.per_day = 1\nListOrders = {}\nShipOrder.per_day = 1";
    let folder = Folder::with(&[("shop.proto", SHOP), ("traffic.toml", traffic)]);
    let causes = ["Product: give the `size`", "add `[entities.Order]`", "how many `items`", "either `per_second`"];
    assert_eq!(folder.run("cost traffic.toml shop.proto").failed(&causes).lines().count(), causes.len());
    folder.run("cost shop.proto traffic.toml").failed(&["the traffic file comes first"]);
}
