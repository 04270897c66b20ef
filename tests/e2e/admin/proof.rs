//! `audit` as a proof that a schema fits the items of other writers.

use std::sync::Arc;

use super::*;

/// Orders, with these further lines in the entity's option, and these further fields.
fn orders(options: &str, fields: &str) -> String {
    format!(
        r#"syntax = "proto3"; package app;
        import "leadkey/v1/options.proto"; import "google/protobuf/timestamp.proto"; import "google/protobuf/struct.proto";
        option (leadkey.v1.table) = {{
          name: "app" partition_key: "PK" ttl_attribute: "ttl" index: {{ name: "by-state" partition_key: "GPK" }}
        }};
        message Order {{
          option (leadkey.v1.entity) = {{ key: {{ partition: "ORDER#{{id}}" }} shared: true {options} }};
          string id = 1;
          {fields}
        }}
        message Line {{ string sku = 1; bool gift = 2; }}
        service Orders {{
          option (leadkey.v1.access) = {{ scopes: "orders" }};
          rpc Create(Order) returns (Order) {{ option (leadkey.v1.pattern) = {{ create: {{ entity: "Order" }} }}; }}
        }}"#
    )
}

fn with_put(schema: &str) -> String {
    let put = r#"rpc Put(Order) returns (Order) { option (leadkey.v1.pattern) = { put: { entity: "Order" } }; }"#;
    schema.replace("rpc Create", &format!("{put} rpc Create"))
}

/// An order for each of these objects of further attributes, in plain JSON.
fn stored(attributes: Value) -> Value {
    let order = |(at, attributes): (usize, &Value)| {
        let mut item = json!({"PK": format!("ORDER#{at}"), "id": at.to_string()});
        item.as_object_mut().unwrap().extend(attributes.as_object().unwrap().clone());
        typed_item(&item)
    };
    attributes.as_array().unwrap().iter().enumerate().map(order).collect()
}

fn deployed(schema: &str, items: Value) -> Arc<Deployment> {
    Setup::new(Backend::Engine).schema(schema).seed("app", items).deploy()
}

/// The exit status, and each kind's severity, problem, attribute and count.
fn kinds(app: &Deployment, options: &[&str]) -> (i32, Vec<String>) {
    let audit = json_of(app, &[&["audit"], options].concat());
    let line = |kind: &Value| {
        let [severity, problem, attribute] =
            ["severity", "problem", "attribute"].map(|it| kind[it].as_str().unwrap_or("-"));
        format!("{severity} {problem} {attribute} {}", kind["count"])
    };
    (audit.code.unwrap(), audit.summary["kinds"].as_array().unwrap().iter().map(line).collect())
}

#[test]
fn each_difference_is_reported_until_the_schema_says_what_the_items_hold() {
    let time = "google.protobuf.Timestamp v = 2";
    let cases = [
        (json!(""), "string v = 2", "error other_empty v", "string v = 2 [empty: STORE]"),
        (json!([]), "repeated string v = 2", "error other_empty v", "repeated string v = 2 [empty: STORE]"),
        (json!(null), "int64 v = 2", "error other_empty v", "optional int64 v = 2 [empty: NULL]"),
        (json!(1), "bool v = 2", "error other_type v", "bool v = 2 [encoding: NUMBER]"),
        (json!("7"), "int64 v = 2", "error other_type v", "int64 v = 2 [encoding: STRING]"),
        (json!({"SS": ["a"]}), "repeated string v = 2", "error other_type v", "repeated string v = 2 [encoding: SET]"),
        (json!(r#"{"gift":true,"sku":"a"}"#), "Line v = 2", "error other_type v", "Line v = 2 [encoding: JSON]"),
        (
            json!([{"gift": 1}, {"gift": 0}]),
            "repeated Line v = 2",
            "error other_type v[].gift",
            "google.protobuf.ListValue v = 2",
        ),
        (
            json!({"a": {"sku": "a"}}),
            "map<string, Line> v = 2",
            "warning added_attribute v.*.gift",
            "google.protobuf.Struct v = 2",
        ),
        (json!("007"), "int64 v = 2 [encoding: STRING]", "error other_spelling v", "string v = 2"),
        (
            json!("2030-01-02T03:04:05.678Z"),
            time,
            "error other_precision v",
            &format!(r#"{time} [time_format: "%Y-%m-%dT%H:%M:%S%.3fZ"]"#),
        ),
        (
            json!("2030-01-02T03:04:05+00:00"),
            &format!("{time} [role: CREATE_TIME]"),
            "error other_spelling v",
            &format!(r#"{time} [role: CREATE_TIME time_format: "%Y-%m-%dT%H:%M:%S%:z"]"#),
        ),
        (
            json!(1_900_000_000.5),
            &format!("{time} [encoding: EPOCH_SECONDS]"),
            "error other_precision v",
            &format!("{time} [encoding: NUMBER]"),
        ),
        (
            json!({"N": "0.12345678901234567890123"}),
            "double v = 2",
            "warning rounded_number v",
            "string v = 2 [encoding: NUMBER]",
        ),
        (
            json!("6bcff586-4ed5-426f-ad55-3dd3a565d603"),
            "string v = 2 [role: GENERATED_ID]",
            "warning other_id_format v",
            "string v = 2 [role: GENERATED_ID id_format: UUID_V4]",
        ),
        (
            json!(r#"{"a": 1}"#),
            "google.protobuf.Struct v = 2 [encoding: JSON]",
            "note reformatted_json v",
            "string v = 2",
        ),
        (json!("x"), "string other = 2", "warning undeclared_attribute v", "string v = 2"),
    ];
    let schema = |field: &str| orders("", &(field.replace('[', "[(leadkey.v1.field) = {").replace(']', "}]") + ";"));
    for (value, obvious, expected, fitting) in cases {
        let app = deployed(&schema(obvious), stored(json!([{"v": value}, {"v": value}])));
        assert_eq!(
            kinds(&app, &[]),
            (expected.starts_with("error").into(), vec![format!("{expected} 2")]),
            "{obvious}"
        );
        assert_eq!(kinds(&app, &["--strict"]).0, i32::from(!expected.starts_with("note")), "{obvious}");
        app.write("schema.proto", schema(fitting));
        assert_eq!(kinds(&app, &["--strict"]), (0, vec![]), "{fitting}");
    }
}

#[test]
fn a_difference_is_harmless_where_other_items_are_as_a_create_would_store_them() {
    let schema = orders("", "string note = 2;");
    let app = deployed(&schema, stored(json!([{"note": ""}, {"note": null}, {"legacy": 1}])));
    assert_eq!(
        kinds(&app, &["--strict"]),
        (0, vec!["note undeclared_attribute legacy 1".into(), "note other_empty note 2".into()])
    );
    let one_in_many = Value::from_iter((0..20).map(|at| if at == 0 { json!({}) } else { json!({"note": ""}) }));
    assert_eq!(kinds(&deployed(&schema, stored(one_in_many)), &[]), (1, vec!["error other_empty note 19".into()]));
}

#[tokio::test]
async fn a_table_that_only_leadkey_wrote_passes_after_values_are_cleared_and_fields_come_and_go() {
    let schema = with_put(&orders("", "string note = 2; repeated Line lines = 3; int32 old = 4;"));
    let app = Setup::new(Backend::Engine).schema(&schema).start().await;
    let ann = app.user("acme", "ann");
    ann.call("Create", json!({"id": "a#b", "note": "n", "lines": [{}]})).await.ok();
    assert_eq!(kinds(&app, &["--strict"]), (0, vec![]));
    ann.call("Put", json!({"id": "a#b"})).await.ok();
    app.write("schema.proto", schema.replace("int32 old = 4", "bool new = 5"));
    let expected = ["other_empty lines", "added_attribute new", "other_empty note", "undeclared_attribute old"];
    assert_eq!(kinds(&app, &[]), (0, expected.map(|kind| format!("warning {kind} 1")).into()));
}

#[test]
fn an_empty_value_that_no_write_of_leadkeys_can_have_left_is_an_error() {
    let schema = with_put(&orders("", "string note = 2; int64 version = 3 [(leadkey.v1.field).role = VERSION];"));
    for (item, severity) in [
        (json!({"note": "", "version": 2}), "warning"),
        (json!({"note": "", "version": 1}), "error"),
        (json!({"note": ""}), "error"),
        (json!({"note": null, "version": 2}), "error"),
    ] {
        assert_eq!(kinds(&deployed(&schema, stored(json!([item]))), &[]).1, [format!("{severity} other_empty note 1")]);
    }
}

#[test]
fn a_kind_shows_three_keys_and_no_value_however_many_items_and_names_there_are() {
    let items = Value::from_iter((0..600).map(|at| json!({"flag": 1, format!("day\u{1b}{at}"): "secret"})));
    let app = deployed(&orders("", "bool flag = 2;"), stored(items));
    let printed = app.run(&["audit"]).stdout;
    let (_, errors) = printed
        .split_once("error: other_type: 600 Order, in `flag`\n  it is N, and a create would store BOOL")
        .unwrap();
    assert_eq!(errors.split("note:").next().unwrap().matches("PK=\"ORDER#").count(), 3);
    assert!(
        printed.contains("100 Order, in still other attributes")
            && !printed.contains(['\u{1b}'])
            && !printed.contains("secret")
    );
    assert_eq!(
        (json_of(&app, &["audit"]).findings.len(), json_of(&app, &["audit", "--all"]).findings.len()),
        (0, 1200)
    );
}

#[test]
fn an_index_that_the_schema_lacks_is_told_from_any_other_undeclared_attribute() {
    let schema = orders("", "");
    let app = deployed(&schema, stored(json!([{"GPK": "OPEN"}, {}])));
    app.write("schema.proto", schema.replace(r#"index: { name: "by-state" partition_key: "GPK" }"#, ""));
    assert_eq!(kinds(&app, &[]), (0, vec!["warning undeclared_key GPK 1".into()]));
}

#[test]
fn items_that_no_get_reaches_fail_even_a_confined_audit() {
    let schema = orders("", "google.protobuf.Timestamp at = 2;");
    let folded = deployed(&schema, stored(json!([{}, {"PK": "ORDER#ann", "id": "Ann"}])));
    assert_eq!(kinds(&folded, &["--entity", "Order"]), (1, vec!["error wrong_table_key - 1".into()]));
    assert!(folded.run(&["audit"]).stdout.contains(r#"its fields make `PK` "ORDER#Ann""#));

    let short = json!([{"PK": "ORDER#0#2030-01-02T03:04:05Z", "at": "2030-01-02T03:04:05Z"}]);
    let (code, found) = kinds(&deployed(&schema.replace("{id}", "{id}#{at}"), stored(short)), &["--entity", "Order"]);
    assert!(code == 1 && found.contains(&"error unreachable - 1".into()), "{found:?}");
}

#[tokio::test]
async fn a_partly_declared_table_passes_for_its_entity_and_backfill_leaves_the_rest_alone() {
    let schema = orders(
        r#"index: { name: "by-state" partition: "STATE#{state}" } unique: "code""#,
        "string state = 2; string code = 3;",
    );
    let others = [
        json!({"PK": "INVOICE#1", "state": "open"}),
        json!({"PK": "ORDER#0#ITEM#1", "id": "0", "state": "open", "code": "c"}),
    ]
    .map(|item| typed_item(&item));
    let order = stored(json!([{"state": "open"}]))[0].clone();
    let app = deployed(&schema, json!([order, others[0], others[1]]));
    assert_eq!(json_of(&app, &["backfill"]).summary["repaired"], json!({"index_keys": 1, "unique_markers": 0}));
    let after = items(&app, "app").await;
    assert!(others.iter().all(|other| after.contains(other)), "{after:?}");
    assert_eq!(kinds(&app, &[]), (1, vec!["error no_entity - 1".into(), "error no_entity - 1".into()]));
    assert_eq!(kinds(&app, &["--entity", "app.Order"]), (0, vec!["warning no_entity - 1".into()]));

    app.run(&["audit", "--entity", "Orders"]).failed(&["no entity `Orders`", "`Order`"]);
    app.write("schema.proto", schema.replace("ORDER#", "order#"));
    app.run(&["audit", "--entity", "Order"]).failed(&["no live item is of `Order`"]);
}

#[tokio::test]
async fn backfill_does_not_guess_that_a_key_with_more_parts_is_a_longer_id() {
    let schema = orders(
        r#"index: { name: "by-state" partition: "STATE#{state}" } unique: "code""#,
        "string state = 2; string code = 3;",
    );
    let lines = [json!({"PK": "ORDER#1#ITEM#1", "state": "open"}), json!({"PK": "ORDER#1#ITEM#2", "code": "c"})];
    let lines = lines.map(|item| typed_item(&item));
    let app = deployed(&schema, json!(lines));
    assert_eq!(
        json_of(&app, &["backfill"]).problems(),
        ["doubtful_entity ORDER#1#ITEM#1", "doubtful_entity ORDER#1#ITEM#2"]
    );
    assert_eq!((items(&app, "app").await, items(&app, "app_uniques").await), (sorted(lines), vec![]));
    let repaired = &json_of(&app, &["backfill", "--replace-foreign-keys"]).summary["repaired"];
    assert_eq!(*repaired, json!({"index_keys": 1, "unique_markers": 1}));
}
