//! Names that stand twice in a request, and values that two steps could take.

use leadkey_tests::{Backend, Caller};
use serde_json::{Value, json};

use super::sketch::{EMPTY, Sketch};
use super::{assert_blames, assert_has, call_each};

const MASK: &str = "google.protobuf.FieldMask";

fn library() -> Sketch {
    Sketch::of(
        r#"message Book {
          option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#S#{shelf}" sort: "BOOK#{id}" } };
          string shelf = 1;
          string id = 2;
          string note = 3;
          string author = 4;
          int32 likes = 5;
          bool done = 6;
          string etag = 7 [(leadkey.v1.field).role = ETAG];
        }
        message Order {
          option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}" sort: "ORDER#{order_id}" } };
          string order_id = 1;
          string note = 2;
          repeated Line lines = 3;
        }
        message Line { string shelf = 1; string id = 2; string note = 3; }
        message Edit { Book book = 1; }"#,
    )
    .rpc("Add", "Book", "Book", r#"create: { entity: "Book" }"#)
    .rpc("Get", "string shelf = 1; string id = 2;", "Book", r#"get: { entity: "Book" }"#)
}

fn transact(steps: &[&str]) -> String {
    format!("transact: {{ {} }}", String::from_iter(steps.iter().map(|step| format!("step: {{ {step} }} "))))
}

async fn stock(ann: &Caller) {
    call_each(ann, "Add", json!([{"shelf": "ann", "id": "1", "author": "ann"}, {"shelf": "bob", "id": "1"}])).await;
}

async fn book(ann: &Caller, shelf: &str) -> Value {
    ann.call("Get", json!({"shelf": shelf, "id": "1"})).await.ok()
}

#[tokio::test]
async fn an_elements_key_must_be_the_one_that_require_has_tested() {
    let pattern = |require: &str| {
        transact(&[r#"update: { entity: "Book" for_each: "lines" }"#])
            + &format!(r#"access: {{ require: "{require}" }}"#)
    };
    let request = "string shelf = 1; repeated Line lines = 2;";
    let schema = library().rpc("Own", request, EMPTY, &pattern(":shelf = $claims.sub")).rpc(
        "NotBobs",
        request,
        EMPTY,
        &pattern(":shelf <> 'bob'"),
    );
    let (_sidecar, ann) = schema.serve(Backend::Engine).await;
    stock(&ann).await;
    let lines = |shelf: &str| json!([{"shelf": shelf, "id": "1", "note": "New"}]);
    assert_blames(&ann.call("Own", json!({"shelf": "ann", "lines": lines("bob")})).await, "lines.shelf");
    assert_blames(&ann.call("NotBobs", json!({"lines": lines("bob")})).await, "lines.shelf");
    ann.call("Own", json!({"shelf": "ann", "lines": lines("")})).await.ok();
    assert_eq!([&book(&ann, "ann").await["note"], &book(&ann, "bob").await["note"]], [&json!("New"), &json!(null)]);
}

#[tokio::test]
async fn an_entity_that_names_another_item_than_the_key_beside_it_is_refused() {
    let each = transact(&[r#"update: { entity: "Book" for_each: "edits" where: "shelf = :parent" }"#]);
    let beside = "string shelf = 1; Book book = 2;";
    let schema = library()
        .rpc("Each", "string parent = 1; repeated Edit edits = 2;", EMPTY, &each)
        .rpc("One", beside, EMPTY, r#"update: { entity: "Book" }"#)
        .rpc("Lax", beside, EMPTY, r#"update: { entity: "Book" } ignore: "book.shelf""#);
    let (_sidecar, ann) = schema.serve(Backend::Engine).await;
    stock(&ann).await;
    let bobs = json!({"shelf": "bob", "id": "1", "note": "New"});
    assert_blames(&ann.call("Each", json!({"parent": "ann", "edits": [{"book": bobs}]})).await, "edits.book.shelf");
    assert_blames(&ann.call("One", json!({"shelf": "ann", "book": bobs})).await, "book.shelf");
    assert_has(&book(&ann, "ann").await, json!({"note": null}));
    ann.call("One", json!({"shelf": "bob", "book": bobs})).await.ok();
    ann.call("Lax", json!({"shelf": "ann", "book": bobs})).await.ok();
    assert_has(&book(&ann, "ann").await, json!({"note": "New"}));
}

#[tokio::test]
async fn an_order_and_its_lines_may_each_have_a_note() {
    let steps = [
        r#"create: { entity: "Order" }"#,
        r#"update: { entity: "Book" for_each: "lines" apply: "ADD likes 1" from: "none" }"#,
    ];
    let (_sidecar, ann) = library().rpc("Place", "Order", "Order", &transact(&steps)).serve(Backend::Engine).await;
    stock(&ann).await;
    let order =
        json!({"order_id": "o", "note": "Ring twice", "lines": [{"shelf": "ann", "id": "1", "note": "A gift"}]});
    assert_eq!(ann.call("Place", order.clone()).await.ok(), order);
}

#[test]
fn a_field_or_a_list_that_would_be_dropped_beside_its_namesake_does_not_load() {
    let request =
        "message Item { string shelf = 1; string id = 2; bool done = 3; } repeated Item items = 1; bool done = 2;";
    library()
        .rpc("Act", request, EMPTY, &transact(&[r#"update: { entity: "Book" for_each: "items" }"#]))
        .refusal(&["nothing uses `done`"]);
    let request = "string shelf = 1; string id = 2; repeated string ids = 3;";
    library()
        .rpc("Act", request, EMPTY, &transact(&[r#"delete: { entity: "Book" for_each: "ids" }"#]))
        .refusal(&["uses none of its elements"]);
    let archive =
        transact(&[r#"delete: { entity: "Book" }"#, r#"create: { entity: "Order" where: "order_id = :book.id" }"#]);
    library().rpc("Act", "Book book = 1;", EMPTY, &archive).refusal(&["nothing uses `book.note`"]);
}

#[tokio::test]
async fn an_element_that_asks_for_a_dry_run_is_never_written() {
    let request = "message Item { string shelf = 1; string id = 2; bool validate_only = 3; } repeated Item items = 1; bool validate_only = 2;";
    let schema = library().rpc("Drop", request, EMPTY, &transact(&[r#"delete: { entity: "Book" for_each: "items" }"#]));
    let (_sidecar, ann) = schema.serve(Backend::Engine).await;
    stock(&ann).await;
    let items = json!([{"shelf": "ann", "id": "1", "validate_only": true}]);
    assert_blames(&ann.call("Drop", json!({"items": items})).await, "items.validate_only");
    ann.call("Drop", json!({"items": items, "validate_only": true})).await.ok();
    assert_has(&book(&ann, "ann").await, json!({"author": "ann"}));
}

#[test]
fn a_copy_of_an_entity_inside_another_is_not_stored_by_a_guess() {
    let sale = r#"message Sale {
      option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}" sort: "SALE#{sale_id}" } };
      string sale_id = 1; repeated Edit lines = 2; Book gift = 3;
    } Sale sale = 1;"#;
    for counted in [r#"for_each: "sale.lines""#, r#"for_each: "sale.lines" where: "id = $each.book.id""#] {
        let count = format!(r#"update: {{ entity: "Book" {counted} apply: "ADD likes 1" }}"#);
        let schema = library().rpc("Act", sale, EMPTY, &transact(&[r#"create: { entity: "Sale" }"#, &count]));
        schema.refusal(&["may or may not be meant to store `$each.book.note`"]);
    }
}

#[tokio::test]
async fn an_omitted_bool_can_still_be_set_to_false() {
    let key = "string shelf = 1; string id = 2;";
    let schema = library().rpc("Peek", key, "Book", r#"get: { entity: "Book" } omit: ["done", "etag"]"#);
    schema.clone().rpc("Put", "Book", "Book", r#"put: { entity: "Book" }"#).refusal(&["`done` that is false or 0"]);
    let loose = format!("{key} bool done = 3; int32 likes = 4;");
    let (_sidecar, ann) =
        schema.rpc("Set", &loose, "Book", r#"update: { entity: "Book" mask: "*" }"#).serve(Backend::Engine).await;
    ann.call("Add", json!({"shelf": "ann", "id": "1", "done": true})).await.ok();
    assert_has(&ann.call("Set", json!({"shelf": "ann", "id": "1"})).await.ok(), json!({"done": null}));
}

#[tokio::test]
async fn a_stale_etag_is_reported_where_the_cap_allows_no_second_reading() {
    let put = transact(&[r#"put: { entity: "Book" for_each: "books" }"#]) + " max_read_units: 3";
    let (_sidecar, ann) = library().rpc("Put", "repeated Book books = 1;", EMPTY, &put).serve(Backend::Engine).await;
    stock(&ann).await;
    let books = json!([{"shelf": "ann", "id": "1"}, {"shelf": "bob", "id": "1", "etag": "stale"}]);
    ann.call("Put", json!({"books": books})).await.refused("STALE_ETAG");
}

#[tokio::test]
async fn a_value_that_only_guards_an_apply_is_not_stored_by_a_guess() {
    let like = |options: &str| {
        let pattern = format!(r#"update: {{ entity: "Book" apply: "ADD likes 1" {options} }}"#);
        library().rpc("Like", "string shelf = 1; string id = 2; string author = 3;", "Book", &pattern)
    };
    like(r#"condition: "author <> :author""#).refusal(&["`:author`", r#"from: "none""#]);
    for (options, author) in
        [(r#"condition: "author <> :author" from: "none""#, "bob"), (r#"condition: "author = :author""#, "ann")]
    {
        let (_sidecar, ann) = like(options).serve(Backend::Engine).await;
        stock(&ann).await;
        let liked = ann.call("Like", json!({"shelf": "ann", "id": "1", "author": author})).await.ok();
        assert_has(&liked, json!({"author": "ann", "likes": 1}));
    }
}

#[test]
fn a_mask_or_a_value_that_two_steps_could_take_does_not_load() {
    let (book, order) = (r#"update: { entity: "Book" }"#, r#"update: { entity: "Order" }"#);
    let request = format!("Book book = 1; Order order = 2; {MASK} update_mask = 3;");
    library().rpc("Act", &request, EMPTY, &transact(&[book, order])).refusal(&["`:update_mask` could be the mask"]);

    let request = "string shelf = 1; string id = 2; string order_id = 3; string note = 4;";
    let touch = transact(&[book, r#"create: { entity: "Order" }"#]);
    library().rpc("Act", request, EMPTY, &touch).refusal(&["`:note`, which step 2 stores too"]);

    let child = transact(&[book, r#"create: { entity: "Book" where: "id = :book.id" }"#]);
    library().rpc("Act", "string id = 1; Book book = 2;", EMPTY, &child).refusal(&["which step 2 stores too"]);
}

#[tokio::test]
async fn an_etag_that_an_expression_compares_is_the_same_in_a_partial_item() {
    let key = "string shelf = 1; string id = 2;";
    let like = r#"update: { entity: "Book" apply: "ADD likes 1" condition: "etag = :seen" }"#;
    let schema = library()
        .rpc("Peek", key, "Book", r#"get: { entity: "Book" } omit: "author""#)
        .rpc("Put", "Book", "Book", r#"put: { entity: "Book" }"#)
        .rpc("Like", &format!("{key} string seen = 3;"), "Book", like);
    let (_sidecar, ann) = schema.serve(Backend::Engine).await;
    stock(&ann).await;
    let peek = async || ann.call("Peek", json!({"shelf": "ann", "id": "1"})).await.ok();
    ann.call("Like", json!({"shelf": "ann", "id": "1", "seen": peek().await["etag"]})).await.ok();
    assert_has(&ann.call("Put", peek().await).await.ok(), json!({"author": "ann", "likes": 1}));
}

#[tokio::test]
async fn a_batch_cannot_be_checked_on_one_shelf_and_written_to_another() {
    let batch = |options: &str| {
        let each = format!(r#"update: {{ entity: "Book" for_each: "lines" {options} }}"#);
        let pattern = transact(&[r#"check: { entity: "Book" where: "id = '1'" }"#, &each]);
        library().rpc("Act", "string shelf = 1; repeated Line lines = 2;", EMPTY, &pattern)
    };
    let (_sidecar, ann) = batch(&batch("").suggested("where")[0]).serve(Backend::Engine).await;
    stock(&ann).await;
    let request = |shelf: &str| json!({"shelf": "ann", "lines": [{"shelf": shelf, "id": "1", "note": "New"}]});
    assert_blames(&ann.call("Act", request("bob")).await, "lines.shelf");
    ann.call("Act", request("")).await.ok();
    assert_has(&book(&ann, "ann").await, json!({"note": "New"}));
}

#[tokio::test]
async fn a_log_step_changes_nothing_about_which_item_is_meant() {
    let log = |what: &str| {
        format!(r#"put: {{ entity: "Order" where: "order_id = 'log'" apply: "SET note = {what}" from: "none" }}"#)
    };
    let copy = transact(&[r#"create: { entity: "Book" where: "id = :new_id" }"#, &log(":new_id")]);
    let schema = library()
        .rpc("Copy", "string new_id = 1; Book book = 2;", EMPTY, &copy)
        .rpc(
            "Change",
            "string id = 1; Book book = 2;",
            EMPTY,
            &transact(&[r#"update: { entity: "Book" }"#, &log(":book.id")]),
        )
        .rpc("Drop", "Book", EMPTY, &transact(&[r#"delete: { entity: "Book" }"#, &log(":id")]));
    let (_sidecar, ann) = schema.serve(Backend::Engine).await;
    stock(&ann).await;
    let first = book(&ann, "ann").await;
    ann.call("Copy", json!({"new_id": "2", "book": first})).await.ok();
    assert_blames(&ann.call("Change", json!({"id": "2", "book": first})).await, "book.id");
    ann.call("Drop", first).await.ok();
    assert_has(&ann.call("Get", json!({"shelf": "ann", "id": "2"})).await.ok(), json!({"author": "ann"}));
}

#[tokio::test]
async fn the_suggested_ignore_stores_one_field_and_only_tests_another() {
    let like = |line: &str| {
        let update = r#"update: { entity: "Book" apply: "ADD likes 1" } access: { require: ":author = $claims.sub" }"#;
        let request = "string shelf = 1; string id = 2; string author = 3; string note = 4;";
        library().rpc("Like", request, "Book", &format!("{update} {line}"))
    };
    let (_sidecar, ann) = like(&like("").suggested("ignore")[0]).serve(Backend::Engine).await;
    stock(&ann).await;
    let liked = ann.call("Like", json!({"shelf": "bob", "id": "1", "author": "ann", "note": "Good"})).await.ok();
    assert_has(&liked, json!({"author": null, "note": "Good", "likes": 1}));
}
