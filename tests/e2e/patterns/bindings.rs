//! Where a write takes its values, mask and etag, and that no field of a request is dropped.

use leadkey_tests::{Backend, Caller, Reply, Sidecar, on_each_backend};
use serde_json::{Value, json};

use super::assert_has;
use super::sketch::{EMPTY, Sketch};

const KEY: &str = "string parent = 1; string id = 2;";
const MASK: &str = "google.protobuf.FieldMask";

fn library() -> Sketch {
    Sketch::of(
        r#"message Book {
          option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#S#{parent}" sort: "BOOK#{id}" } };
          string parent = 1;
          string id = 2;
          string title = 3;
          string owner = 4;
          int32 seq = 5;
          bool lent = 6;
          string etag = 7 [(leadkey.v1.field).role = ETAG];
        }
        message Log {
          option (leadkey.v1.entity) = { key: { partition: "T#{$tenant}#S#{parent}" sort: "LOG#{id}" } };
          string parent = 1;
          string id = 2;
          string new_title = 3;
        }"#,
    )
    .rpc("Add", "Book", "Book", r#"create: { entity: "Book" }"#)
    .rpc("Get", KEY, "Book", r#"get: { entity: "Book" }"#)
    .rpc("GetLog", KEY, "Log", r#"get: { entity: "Log" }"#)
}

/// With the books `a` and `b` on the shelf `s`.
async fn stocked(schema: &Sketch, backend: Backend) -> (Sidecar, Caller) {
    let (sidecar, ann) = schema.serve(backend).await;
    for id in ["a", "b"] {
        ann.call("Add", json!({"parent": "s", "id": id, "title": "Old", "owner": "ann", "seq": 1, "lent": true}))
            .await
            .ok();
    }
    (sidecar, ann)
}

async fn book(caller: &Caller, id: &str) -> Value {
    caller.call("Get", json!({"parent": "s", "id": id})).await.ok()
}

async fn etag(caller: &Caller, id: &str) -> Value {
    book(caller, id).await["etag"].take()
}

/// Adds `Together`, a transaction of this step, and `Apart`, a batch of it.
fn batches(schema: Sketch, request: &str, step: &str) -> Sketch {
    schema.rpc("Together", request, EMPTY, &format!("transact: {{ step: {{ {step} }} }}")).rpc(
        "Apart",
        request,
        "repeated google.rpc.Status statuses = 1;",
        &format!("batch_write: {{ step: {{ {step} }} }}"),
    )
}

const BOTH: [(&str, &str); 2] = [("Together", "a"), ("Apart", "b")];

/// The first refusal of a call or of its elements, or `OK`.
fn outcome(reply: &Reply) -> &str {
    let mut statuses = reply.result.iter().filter_map(|response| response["statuses"].as_array()).flatten();
    statuses.find_map(|status| status["details"][0]["reason"].as_str()).unwrap_or(reply.outcome())
}

fn batch_update(hoisted: &str) -> Sketch {
    let schema = library().rpc(
        "UpdateBook",
        &format!("Book book = 1; {MASK} update_mask = 2;"),
        "Book",
        r#"update: { entity: "Book" }"#,
    );
    let request = format!("string parent = 1; repeated UpdateBookRequest requests = 2; {hoisted}");
    batches(schema, request.trim(), r#"update: { entity: "Book" for_each: "requests" where: "id = $each.book.id" }"#)
}

fn batch_create(hoisted: &str) -> Sketch {
    let schema = library().rpc(
        "CreateBook",
        "string parent = 1; string book_id = 2; Book book = 3;",
        "Book",
        r#"create: { entity: "Book" where: "id = :book_id" }"#,
    );
    let step = r#"create: { entity: "Book" for_each: "requests" where: "id = $each.book_id" }"#;
    batches(schema, &format!("{hoisted} repeated CreateBookRequest requests = 2;"), step)
}

/// A batch of edits that have these fields too.
fn edits(more_fields: &str, more_options: &str) -> Sketch {
    let edit = format!("string id = 1; string title = 2; string owner = 3; {MASK} update_mask = 4; {more_fields}");
    library().rpc(
        "Edit",
        &format!("message Edit {{ {edit} }} string parent = 1; repeated Edit edits = 2;"),
        EMPTY,
        &format!(r#"transact: {{ step: {{ update: {{ entity: "Book" for_each: "edits" }} }} }} {more_options}"#),
    )
}

/// Two updates of the books `from` and `to`, each with these options of its step and of its write.
fn moving(options: impl Fn(&str) -> (String, String)) -> Sketch {
    let steps = ["from", "to"].map(|side| {
        let (key, (of_step, of_write)) = (format!("parent = :{side}.parent AND id = :{side}.id"), options(side));
        format!(r#"step: {{ {of_step} update: {{ entity: "Book" where: "{key}" {of_write} }} }}"#)
    });
    library().rpc("Move", "Book from = 1; Book to = 2;", EMPTY, &format!("transact: {{ {} }}", steps.concat()))
}

async fn assert_each_book_has_its_own_etag_and_values(schema: &Sketch, backend: Backend) {
    let (_sidecar, ann) = stocked(schema, backend).await;
    let (a, b, stale) = (etag(&ann, "a").await, etag(&ann, "b").await, json!("stale"));
    for (from, to, expected) in
        [(&stale, &b, "STALE_ETAG"), (&a, &stale, "STALE_ETAG"), (&b, &a, "STALE_ETAG"), (&a, &b, "OK")]
    {
        let from = json!({"parent": "s", "id": "a", "title": "From", "etag": from});
        let to = json!({"parent": "s", "id": "b", "title": "To", "etag": to});
        assert_eq!(ann.call("Move", json!({"from": from, "to": to})).await.outcome(), expected);
    }
    assert_eq!([&book(&ann, "a").await["title"], &book(&ann, "b").await["title"]], ["From", "To"]);
}

fn logged_rename(options: &str) -> Sketch {
    let steps = format!(
        r#"step: {{ update: {{ entity: "Book" {options} }} }}
           step: {{ create: {{ entity: "Log" apply: "SET new_title = :title" }} }}"#
    );
    library().rpc("Rename", &format!("{KEY} string title = 3;"), EMPTY, &format!("transact: {{ {steps} }}"))
}

/// An update of loose fields.
fn setting(fields: &str, options: &str) -> Sketch {
    library().rpc("Set", &format!("{KEY} {fields}"), "Book", &format!(r#"update: {{ entity: "Book" {options} }}"#))
}

on_each_backend! {
    async fn a_standard_batch_update_takes_each_book_with_its_mask_and_etag(backend) {
        let (_sidecar, ann) = stocked(&batch_update(""), backend).await;
        for (method, id) in BOTH {
            for (etag, expected, title) in [(json!("stale"), "STALE_ETAG", "Old"), (etag(&ann, id).await, "OK", "New")]
            {
                let new = json!({"id": id, "title": "New", "owner": "bob", "etag": etag});
                let request = json!({"parent": "s", "requests": [{"book": new, "update_mask": "title,lent"}]});
                assert_eq!(outcome(&ann.call(method, request).await), expected, "{method}");
                assert_has(&book(&ann, id).await, json!({"title": title, "owner": "ann"}));
            }
            assert_has(&book(&ann, id).await, json!({"lent": null, "seq": 1}));
        }
    }

    async fn a_hoisted_mask_serves_the_elements_that_have_none_and_must_agree_with_the_rest(backend) {
        let (_sidecar, ann) = stocked(&batch_update(&format!("{MASK} update_mask = 3;")), backend).await;
        for (method, id) in BOTH {
            for (hoisted, own, expected, title) in [
                (Some("title"), None, "OK", "1"),
                (None, Some("title"), "OK", "2"),
                (Some("title"), Some("title"), "OK", "3"),
                (Some("title"), Some("owner"), "BAD_REQUEST", "3"),
            ] {
                let new = json!({"id": id, "title": if expected == "OK" { title } else { "No" }, "owner": "bob"});
                let request =
                    json!({"parent": "s", "update_mask": hoisted, "requests": [{"book": new, "update_mask": own}]});
                assert_eq!(outcome(&ann.call(method, request).await), expected, "{method} {hoisted:?} {own:?}");
                assert_has(&book(&ann, id).await, json!({"title": title, "owner": "ann"}));
            }
        }
    }

    async fn each_element_of_a_batch_has_its_own_mask(backend) {
        let (_sidecar, ann) = stocked(&batch_update(""), backend).await;
        let element = |id, mask| json!({"book": {"id": id, "title": "New", "owner": "bob"}, "update_mask": mask});
        ann.call("Together", json!({"parent": "s", "requests": [element("a", "title"), element("b", "owner")]}))
            .await
            .ok();
        assert_has(&book(&ann, "a").await, json!({"title": "New", "owner": "ann"}));
        assert_has(&book(&ann, "b").await, json!({"title": "Old", "owner": "bob"}));
    }

    async fn a_standard_batch_create_stores_each_book_whole(backend) {
        let (_sidecar, ann) = batch_create("").serve(backend).await;
        for (method, id) in BOTH {
            let element = json!({"parent": "s", "book_id": id, "book": {"title": "New", "seq": 2}});
            assert_eq!(outcome(&ann.call(method, json!({"requests": [element]})).await), "OK");
            assert_has(&book(&ann, id).await, json!({"title": "New", "seq": 2}));
        }
    }

    async fn a_hoisted_parent_serves_the_elements_that_have_none_and_must_agree_with_the_rest(backend) {
        let (mut sidecar, ann) = batch_create("string parent = 1;").serve(backend).await;
        for (method, _) in BOTH {
            for (hoisted, own, expected) in
                [("s", "", "OK"), ("", "s", "OK"), ("s", "t", "BAD_REQUEST"), ("", "", "BAD_REQUEST")]
            {
                let id = format!("{method}-{hoisted}-{own}");
                let request =
                    json!({"parent": hoisted, "requests": [{"parent": own, "book_id": id, "book": {"title": "New"}}]});
                assert_eq!(outcome(&ann.call(method, request).await), expected, "{id}");
                assert!(expected != "OK" || book(&ann, &id).await["title"] == "New");
            }
        }
        assert_eq!(sidecar.items("app").await.len(), 4);
    }

    async fn a_standard_batch_delete_holds_each_element_to_its_etag(backend) {
        let schema =
            library().rpc("DeleteBook", &format!("{KEY} string etag = 3;"), EMPTY, r#"delete: { entity: "Book" }"#);
        let request = "string parent = 1; repeated DeleteBookRequest requests = 2;";
        let schema = batches(schema, request, r#"delete: { entity: "Book" for_each: "requests" }"#);
        let (_sidecar, ann) = stocked(&schema, backend).await;
        for (method, id) in BOTH {
            for (etag, expected) in
                [(json!("stale"), "STALE_ETAG"), (etag(&ann, id).await, "OK"), (json!(""), "NOT_FOUND")]
            {
                let request = json!({"parent": "s", "requests": [{"id": id, "etag": etag}]});
                assert_eq!(outcome(&ann.call(method, request).await), expected, "{method}");
            }
        }
    }

    async fn the_mask_in_an_element_of_loose_fields_holds(backend) {
        let (_sidecar, ann) = stocked(&edits("", ""), backend).await;
        let changes = json!([
            {"id": "a", "title": "New", "owner": "bob", "update_mask": "title"},
            {"id": "b", "title": "New", "update_mask": "owner"},
        ]);
        ann.call("Edit", json!({"parent": "s", "edits": changes})).await.ok();
        assert_has(&book(&ann, "a").await, json!({"title": "New", "owner": "ann"}));
        assert_has(&book(&ann, "b").await, json!({"title": "Old", "owner": null}));
    }

    async fn steps_named_like_two_books_take_one_each(backend) {
        let schema = moving(|side| (format!(r#"name: "{side}""#), String::new()));
        assert_each_book_has_its_own_etag_and_values(&schema, backend).await;
    }

    async fn from_and_etag_say_which_of_two_books_a_step_takes(backend) {
        let schema = moving(|side| (String::new(), format!(r#"from: ":{side}" etag: ":{side}.etag""#)));
        assert_each_book_has_its_own_etag_and_values(&schema, backend).await;
    }

    async fn from_mask_and_etag_take_fields_of_any_name(backend) {
        let fields =
            format!("string title = 1; string owner = 2; }} {MASK} only = 4; string seen = 5; Draft draft = 6;");
        let schema = setting(&format!("message Draft {{ {fields}"), r#"from: ":draft" mask: ":only" etag: ":seen""#);
        let (_sidecar, ann) = stocked(&schema, backend).await;
        let draft = json!({"title": "New", "owner": "bob"});
        let request = |seen| json!({"parent": "s", "id": "a", "draft": draft, "only": "title", "seen": seen});
        ann.call("Set", request(json!("stale"))).await.refused("STALE_ETAG");
        assert_has(
            &ann.call("Set", request(etag(&ann, "a").await)).await.ok(),
            json!({"title": "New", "owner": "ann"}),
        );
    }

    async fn from_mask_and_etag_take_paths_in_an_element(backend) {
        let request = format!("message Row {{ Book old = 1; Book new = 2; {MASK} only = 3; }} repeated Row rows = 1;");
        let pattern = r#"ignore: "rows.old" transact: { step: { update: {
            entity: "Book" for_each: "rows" where: "parent = $each.new.parent AND id = $each.new.id"
            from: "$each.new" mask: "$each.only" etag: "$each.new.etag"
        } } }"#;
        let (_sidecar, ann) = stocked(&library().rpc("Edit", &request, EMPTY, pattern), backend).await;
        for (etag, expected) in [(json!("stale"), "STALE_ETAG"), (etag(&ann, "a").await, "OK")] {
            let new = json!({"parent": "s", "id": "a", "title": "New", "owner": "bob", "etag": etag});
            let row = json!({"old": {"title": "No", "etag": "stale"}, "new": new, "only": "title"});
            assert_eq!(ann.call("Edit", json!({"rows": [row]})).await.outcome(), expected);
        }
        assert_has(&book(&ann, "a").await, json!({"title": "New", "owner": "ann"}));
    }

    async fn a_field_that_a_condition_tests_is_stored_like_any_other(backend) {
        let titled = format!("{KEY} string title = 3;");
        let schema = library()
            .rpc(
                "Put",
                &format!("{titled} int32 seq = 4;"),
                "Book",
                r#"put: { entity: "Book" condition: "seq < :seq" }"#,
            )
            .rpc("Create", &titled, "Book", r#"create: { entity: "Book" condition: "size(:title) > 0" }"#)
            .rpc("Rename", &titled, "Book", r#"update: { entity: "Book" condition: "title <> :title" }"#)
            .rpc(
                "Give",
                &format!("{KEY} string owner = 3;"),
                "Book",
                r#"update: { entity: "Book" } access: { require: ":owner <> 'root'" }"#,
            );
        let (_sidecar, ann) = stocked(&schema, backend).await;
        let put = |seq| ann.call("Put", json!({"parent": "s", "id": "a", "title": "New", "seq": seq}));
        put(5).await.ok();
        assert_has(&book(&ann, "a").await, json!({"title": "New", "seq": 5}));
        put(4).await.refused("CONDITION_FAILED");
        ann.call("Create", json!({"parent": "s", "id": "c"})).await.refused("CONDITION_FAILED");
        for (method, id, field) in [("Create", "c", "title"), ("Rename", "b", "title"), ("Give", "b", "owner")] {
            ann.call(method, json!({"parent": "s", "id": id, field: "New"})).await.ok();
            assert_eq!(book(&ann, id).await[field], "New", "{method}");
        }
    }

    async fn from_says_whether_a_field_that_a_log_copies_is_stored_too(backend) {
        for (options, title) in [(r#"from: "$request""#, "New"), (r#"from: "none" apply: "ADD seq 1""#, "Old")] {
            let (_sidecar, ann) = stocked(&logged_rename(options), backend).await;
            ann.call("Rename", json!({"parent": "s", "id": "a", "title": "New"})).await.ok();
            assert_eq!(book(&ann, "a").await["title"], title, "{options}");
            assert_eq!(ann.call("GetLog", json!({"parent": "s", "id": "a"})).await.ok()["new_title"], "New");
        }
    }

    async fn an_update_of_one_plain_field_stores_even_its_zero(backend) {
        let mut schema = library();
        let cases = [("SetLent", "bool", "lent"), ("SetSeq", "int32", "seq"), ("SetOwner", "string", "owner")];
        for (method, kind, field) in cases {
            schema = schema.rpc(method, &format!("{KEY} {kind} {field} = 3;"), "Book", r#"update: { entity: "Book" }"#);
        }
        let (_sidecar, ann) = stocked(&schema, backend).await;
        for (method, _, field) in cases {
            assert_has(&ann.call(method, json!({"parent": "s", "id": "a"})).await.ok(), json!({field: null}));
            assert_has(&book(&ann, "a").await, json!({field: null, "title": "Old"}));
        }
    }

    async fn optional_or_a_fixed_mask_says_what_false_means_beside_other_fields(backend) {
        for (lent, options, request, expected) in [
            ("optional bool", "", json!({"lent": false}), json!({"lent": null, "title": "Old"})),
            ("optional bool", "", json!({"title": "New"}), json!({"lent": true, "title": "New"})),
            ("bool", r#"mask: "*""#, json!({}), json!({"lent": null, "title": null, "owner": "ann"})),
            ("bool", r#"mask: "none""#, json!({"title": "New"}), json!({"lent": true, "title": "New"})),
        ] {
            let (_sidecar, ann) =
                stocked(&setting(&format!("string title = 3; {lent} lent = 4;"), options), backend).await;
            let mut request = request;
            (request["parent"], request["id"]) = ("s".into(), "a".into());
            assert_has(&ann.call("Set", request).await.ok(), expected);
        }
    }
}

#[test]
fn a_request_field_that_nothing_uses_does_not_load_at_any_depth() {
    edits("string ttile = 5;", "").refusal(&["ttile"]);
    edits("message Note { string text = 1; } Note note = 5;", "").refusal(&["note"]);
    let nested = format!("message Why {{ string owner = 1; string raeson = 2; }} {KEY} Why why = 3;");
    library()
        .rpc("Give", &nested, "Book", r#"update: { entity: "Book" apply: "SET owner = :why.owner" }"#)
        .refusal(&["raeson"]);
    let request = "message Name { string parent = 1; string id = 2; string veiw = 3; } repeated Name names = 1;";
    let pattern = r#"get: { entity: "Book" for_each: "names" }"#;
    library().rpc("GetMany", request, "repeated Book books = 1;", pattern).refusal(&["veiw"]);
}

#[test]
fn an_option_that_names_no_suitable_field_does_not_load() {
    edits("", r#"ignore: "edits.absent""#).refusal(&["absent"]);
    for option in ["from", "mask", "etag"] {
        setting("string title = 3;", &format!(r#"{option}: ":absent""#)).refusal(&["absent"]);
    }
    setting("string title = 3;", r#"mask: ":title""#).refusal(&["mask"]);
    library().rpc("Put", "Book", "Book", r#"put: { entity: "Book" mask: "*" }"#).refusal(&["mask"]);
}

#[test]
fn an_etag_or_a_mask_that_guards_no_step_does_not_load() {
    setting("string title = 3; string etag = 4;", r#"etag: "none""#).refusal(&["etag"]);
    setting(&format!("string title = 3; {MASK} update_mask = 4;"), r#"mask: "none""#).refusal(&["update_mask"]);
}

#[tokio::test]
async fn the_suggested_ignore_accepts_a_field_and_drops_it() {
    let field = "string request_id = 5;";
    for line in edits(field, "").suggested("ignore") {
        let (_sidecar, ann) = stocked(&edits(field, &line), Backend::Engine).await;
        ann.call("Edit", json!({"parent": "s", "edits": [{"id": "a", "title": "New", "request_id": "1"}]})).await.ok();
        assert_has(&book(&ann, "a").await, json!({"title": "New", "owner": "ann"}));
    }
}

#[tokio::test]
async fn the_etags_of_two_books_that_where_tells_apart_are_never_dropped() {
    let schema = moving(|_| Default::default());
    // Either will do: to refuse the schema, or to give each book to the step that has its key.
    if schema.setup(Backend::Engine).write().run(&["check"]).code == Some(0) {
        assert_each_book_has_its_own_etag_and_values(&schema, Backend::Engine).await;
    } else {
        schema.refusal(&["from"]);
    }
}

#[tokio::test]
async fn a_field_that_an_update_could_store_beside_its_apply_and_a_log_copies_needs_the_suggested_from() {
    let schema = |line: &str| logged_rename(&format!(r#"apply: "ADD seq 1" {line}"#));
    schema("").refusal(&["title"]);
    let lines = schema("").suggested("from");
    let line = lines.iter().find(|line| line.contains("$request")).unwrap();
    let (_sidecar, ann) = stocked(&schema(line), Backend::Engine).await;
    ann.call("Rename", json!({"parent": "s", "id": "a", "title": "New"})).await.ok();
    assert_eq!(book(&ann, "a").await["title"], "New");
}

#[test]
fn each_from_that_is_suggested_for_a_field_that_apply_uses_too_loads() {
    let schema = |line: &str| setting("string title = 3;", &format!(r#"apply: "SET owner = :title" {line}"#));
    schema("").refusal(&["title"]);
    schema("").suggested("from").iter().for_each(|line| schema(line).assert_loads());
}

#[test]
fn a_plain_bool_or_number_beside_other_fields_needs_a_suggested_mask() {
    for (field, name) in [("bool lent = 4;", "lent"), ("int32 seq = 4;", "seq")] {
        let schema = |line: &str| setting(&format!("string title = 3; {field}"), line);
        schema("").refusal(&[name]);
        schema("").suggested("mask").iter().for_each(|line| schema(line).assert_loads());
    }
    setting("bool lent = 3;", r#"apply: "ADD seq 1""#).refusal(&["lent"]);
}
