//! `import` of tables that other libraries wrote. Each draft has to make its own sample again.

use leadkey_tests::{Backend, Caller, Setup, Sidecar};
use serde_json::{Value, json};

use super::import::{assert_has, model};
use super::{Folder, list, parsed, text};
use crate::admin::typed_item;

const GSI1: &str = r#"index: { name: "gsi1" partition_key: "gsi1pk" sort_key: "gsi1sk" }"#;
const UUIDS: [&str; 4] = [
    "6bcff586-4ed5-426f-ad55-3dd3a565d603",
    "1883fdfb-249b-48f5-b445-87dff6eabc06",
    "fa0eb9a2-99a2-44ad-a699-65c93cc02de2",
    "abcdefab-580c-4baa-b16f-eeb35d9b1122",
];

struct Drafted {
    draft: Value,
    /// Serves the draft over the sample.
    sidecar: Sidecar,
    items: Vec<Value>,
}

/// Imports a table `app`, with the keys `pk` and `sk` and these further options. The items are in plain JSON.
async fn drafted(table: &str, items: impl IntoIterator<Item = Value>, options: &str) -> Drafted {
    let schema = format!(
        r#"syntax = "proto3"; import "leadkey/v1/options.proto";
        option (leadkey.v1.table) = {{ name: "app" partition_key: "pk" sort_key: "sk" {table} }};
        message Any {{
          option (leadkey.v1.entity) = {{ key: {{ partition: "{{pk}}" sort: "{{sk}}" }} shared: true }};
          string pk = 1;
          string sk = 2;
        }}
        service All {{ rpc Get(Any) returns (Any) {{ option (leadkey.v1.pattern) = {{ get: {{ entity: "Any" }} }}; }} }}"#
    );
    let items = Vec::from_iter(items.into_iter().map(|item| typed_item(&item)));
    let source = Setup::new(Backend::Engine).schema(&schema).seed("app", json!(items)).deploy();
    let arguments = format!("import --table app --json {options}");
    let draft = parsed(&source.run(&Vec::from_iter(arguments.split(' '))).ok());
    let sidecar = Setup::new(Backend::Engine).schema(text(&draft, "schema")).seed("app", json!(items)).start().await;
    Drafted { draft, sidecar, items }
}

impl Drafted {
    fn caller(&self) -> Caller {
        self.sidecar.user("any", "admin")
    }

    #[track_caller]
    fn has(&self, parts: &[&str]) -> &Self {
        assert_has(&self.draft, parts);
        self
    }

    /// There is one decision for each of these parts, and no other.
    #[track_caller]
    fn leaves_open(&self, parts: &[&str]) -> &Self {
        let decisions = Vec::from_iter(list(&self.draft, "decisions").iter().filter_map(Value::as_str));
        let is_expected = parts.iter().all(|part| decisions.iter().any(|decision| decision.contains(part)));
        assert!(is_expected && parts.len() == decisions.len(), "{decisions:#?}\n{}", text(&self.draft, "schema"));
        self
    }

    #[track_caller]
    fn has_no_writes(&self) -> &Self {
        assert!(list(&self.draft, "entities").iter().all(|entity| entity["writes"] == false), "{}", self.draft);
        self.has(&["  // rpc Create"])
    }

    /// Reads every item, and creates it in an empty table. The two tables must then be equal, but that the attributes
    /// which Leadkey `fills` need only have the same form.
    async fn makes_its_sample(&self, fills: &[&str]) {
        self.sidecar.run(&["audit"]).ok();
        let mut copy = Setup::new(Backend::Engine).schema(text(&self.draft, "schema")).start().await;
        for entity in list(&self.draft, "entities").iter().map(|entity| text(entity, "name")) {
            for mut item in self.caller().pages(&format!("Scan{entity}"), json!({}), "items").await.concat() {
                item.as_object_mut().unwrap().remove("version");
                copy.user("any", "admin").call(&format!("Create{entity}"), item).await.ok();
            }
        }
        let comparable = |mut items: Vec<Value>| {
            for (name, value) in items.iter_mut().flat_map(|item| item.as_object_mut().unwrap()) {
                if fills.contains(&name.as_str()) {
                    *value = value.to_string().replace(|found: char| found.is_ascii_digit(), "0").into();
                }
            }
            items.sort_by_key(|item| (item["pk"].to_string(), item["sk"].to_string()));
            items
        };
        assert_eq!(comparable(copy.items("app").await), comparable(self.items.clone()));
    }
}

fn repository(owner: &str, name: &str, is_private: bool) -> Value {
    let (owner_key, name_key) = (format!("$forge#owner_{}", owner.to_lowercase()), name.to_lowercase());
    json!({
        "pk": owner_key, "sk": format!("$owned#repo_2#name_{name_key}"), "__edb_e__": "Repo", "__edb_v__": "2",
        "gsi1pk": owner_key, "gsi1sk": format!("$repo_2#isprivate_{is_private}#name_{name_key}#stars_00007#madeat_2030-01-02t03:04:05.678z"),
        "owner": owner, "name": name, "isPrivate": is_private, "stars": 7, "madeAt": "2030-01-02T03:04:05.678Z",
        "about": "", "topics": [], "isFork": false,
    })
}

#[tokio::test]
async fn electrodb_keys_follow_their_fields_even_where_the_sample_has_one_value_or_no_capital() {
    let items = [repository("ann", "Engine", false), repository("bob", "C#", false), repository("bob", "ΝΙΚΟΣ", false)];
    let mut forge = drafted(GSI1, items, "--shared").await;
    forge.leaves_open(&[]).has(&[
        r#"partition: "$forge#owner_{owner|lower}" sort: "$owned#repo_2#name_{name|lower}""#,
        "$repo_2#isprivate_{is_private}#name_{name|lower}#stars_{stars|pad:5}#madeat_{made_at|lower}",
        r#"marker: { key: "__edb_v__" value: "2" }"#,
    ]);
    forge.makes_its_sample(&[]).await;
    let hide = json!({"item": {"owner": "ANN", "name": "engine", "is_private": true}, "update_mask": "isPrivate"});
    forge.caller().call("UpdateRepo", hide).await.ok();
    assert!(forge.sidecar.items("app").await.contains(&typed_item(&repository("ann", "Engine", true))));

    drafted(GSI1, [repository("ann", "one", true)], "--shared").await.makes_its_sample(&[]).await;
}

#[tokio::test]
async fn a_lower_cased_or_numeric_tenant_confines_reads_and_writes() {
    let forge = drafted(GSI1, [repository("Ann", "a", false), repository("Bob", "b", true)], "--tenant owner").await;
    forge.has(&["$forge#owner_{$tenant|lower}"]);
    let (reader, writer) = (forge.sidecar.user_with_scopes("Ann", "ann", &[]), forge.sidecar.user("Ann", "ann"));
    reader.call("GetRepo", json!({"name": "a"})).await.ok();
    reader.call("DeleteRepo", json!({"name": "a"})).await.refused("NOT_ALLOWED");
    writer.call("DeleteRepo", json!({"name": "b"})).await.refused("NOT_FOUND");
    writer.call("DeleteRepo", json!({"name": "a"})).await.ok();

    let items = [7, 42].map(|org| json!({"pk": format!("ORG#{org}"), "sk": "SETTINGS", "orgId": org, "plan": "p"}));
    let orgs = drafted("", items, "--tenant orgId").await;
    assert_eq!(orgs.sidecar.user("42", "ann").call("GetSettings", json!({})).await.ok()["org_id"], "42");
}

#[tokio::test]
async fn toolbox_times_are_filled_and_onetable_times_are_pointed_out() {
    let pet = |id: &str| json!({"pk": format!("PET#{id}"), "sk": "PET", "_et": "Pet", "_ct": "2030-01-02T03:04:05.000Z", "_md": "2030-02-02T03:04:05.120Z", "name": id});
    let pets = drafted("", ["a", "b"].map(pet), "--shared").await;
    pets.leaves_open(&[]).has(&[r#"key: "_et" value: "Pet""#, "role: CREATE_TIME", "role: UPDATE_TIME"]);
    pets.makes_its_sample(&["_ct", "_md"]).await;

    let user = |id: &str| json!({"pk": format!("user#{id}"), "sk": "user#", "_type": "User", "id": id, "created": 1_900_000_000_123_u64, "updated": 1_900_000_000_124_u64});
    let guard =
        |email: &str| json!({"pk": format!("_unique#User#email#{email}"), "sk": "_unique#", "_type": "_Unique"});
    let ids = ["01ARZ3NDEKTSV4RRFFQ69G5FAV", "01BX5ZZKBKACTAV9WEVGEMMVRZ"];
    let items = ids.map(user).into_iter().chain(["a@x", "b@x"].map(guard));
    let users = drafted("", items, "--shared").await;
    users.leaves_open(&["to set `created` when", "values unique", "User: Its writes are commented out"]);
    let users = drafted("", ids.map(user), "--shared").await;
    users.has(&["encoding: EPOCH_MILLIS role: CREATE_TIME", "role: GENERATED_ID }"]);
    users.makes_its_sample(&["created", "updated"]).await;
}

fn sign_ins(account_types: [&str; 2]) -> Vec<Value> {
    let mut items = Vec::new();
    for (at, (id, token)) in UUIDS[..2].iter().zip(&UUIDS[2..]).enumerate() {
        let (pk, provider) = (format!("USER#{id}"), ["github", "google"][at]);
        let verified = [json!(null), json!("2030-01-02T03:04:05.678Z")];
        items.extend([
            json!({"pk": pk, "sk": pk, "type": "USER", "id": id, "emailVerified": verified[at]}),
            json!({"pk": pk, "sk": format!("SESSION#{token}"), "type": "SESSION", "userId": id, "sessionToken": token, "expires": 4_000_000_000.25 + at as f64}),
            json!({"pk": format!("VT#u{at}@x"), "sk": format!("VT#t{at}"), "type": "VT", "identifier": format!("u{at}@x"), "token": format!("t{at}")}),
            json!({"pk": pk, "sk": format!("ACCOUNT#{provider}#{at}"), "type": account_types[at], "userId": id, "provider": provider}),
        ]);
    }
    items
}

#[tokio::test]
async fn an_attribute_marks_the_kinds_whose_keys_repeat_it_and_is_data_for_the_rest() {
    let auth = drafted(r#"ttl_attribute: "expires""#, sign_ins(["oauth", "oidc"]), "--shared").await;
    auth.leaves_open(&[]).has(&[r#"value: "USER""#, r#"value: "SESSION""#, r#"value: "VT""#, "string type = "]);
    auth.has(&["encoding: NUMBER role: EXPIRE_TIME", "id_format: UUID_V4"]).makes_its_sample(&[]).await;
    let id = auth.caller().call("CreateUser", json!({})).await.ok()["id"].clone();
    assert_eq!(id.as_str().map(|id| (id.len(), &id[14..15])), Some((36, "4")));

    let auth = drafted("", sign_ins(["oauth", "oauth"]), "--shared").await;
    auth.leaves_open(&["Account: `type` has one value", "If items expire by `expires`"]).makes_its_sample(&[]).await;
}

#[tokio::test]
async fn a_discriminator_tells_apart_kinds_with_one_key_and_a_version_guards_writes() {
    let post = |cls: &str, subject: &str| json!({"pk": "rust", "sk": subject, "cls": cls, "version": 1, "client": r#"{"agent":"curl","tries":3}"#, "posted": "2030-01-02T03:04:05.000000+0000"});
    let forum = drafted("", [post("Thread", "why 1"), post("Poll", "how 2")], "--shared").await;
    forum.leaves_open(&["Poll: `version` is drafted as the VERSION", "Thread: `version`"]).makes_its_sample(&[]).await;
    let read = forum.caller().call("GetPoll", json!({"pk": "rust", "sk": "how 2"})).await.ok();
    assert_eq!((&read["client"]["agent"], &read["posted"]), (&json!("curl"), &json!("2030-01-02T03:04:05Z")));
    assert_eq!(forum.caller().call("PutPoll", read.clone()).await.ok()["version"], "2");
    forum.caller().call("PutPoll", read).await.refused("STALE_ETAG");
    forum.caller().call("DeletePoll", json!({"pk": "rust", "sk": "how 2", "version": 1})).await.refused("STALE_ETAG");
}

/// Items of one kind, in which `value` is each of these; `"absent"` leaves it out.
fn holding(name: &str, values: &[Value]) -> Vec<Value> {
    let item = |(at, value): (usize, &Value)| {
        let mut item = json!({"pk": format!("THING#{at}"), "sk": "THING"});
        if value != "absent" {
            item[name] = value.clone();
        }
        item
    };
    values.iter().enumerate().map(item).collect()
}

#[tokio::test]
async fn each_way_of_storing_a_time_or_a_blank_is_made_again() {
    let columns = [
        ("python", json!(["2030-01-02T03:04:05.678901+00:00", "2030-01-02T03:04:05+00:00"])),
        ("java", json!(["2030-01-02T03:04:05.120Z", "2030-01-02T03:04:05.123456789Z"])),
        ("spaced", json!(["2030-01-02 03:04:05", null])),
        ("minutes", json!(["2030-01-02T03:04", "absent"])),
        ("seenAt", json!([1_900_000_000, 1_900_000_001])),
        ("sentAt", json!([1_900_000_000.5, 1_900_000_001])),
        ("text", json!(["", "a"])),
        ("rare_text", json!(["", "absent"])),
        ("null_text", json!(["", null])),
        ("count", json!([0, "absent"])),
        ("null_count", json!([0, null])),
        ("never_filled", json!([[], []])),
        ("map", json!([{}, {"a": 1}])),
        ("blank_map", json!([{}, {}])),
        ("rare_list", json!([["a"], "absent"])),
        ("null_list", json!([["a"], null])),
        ("null_set", json!([{"SS": ["a"]}, null])),
        (
            "bean",
            json!([{"city": "", "unit": null, "tags": []}, {"city": "York", "unit": "2", "tags": ["a"], "floor": 0}]),
        ),
    ];
    let mut items = holding("", &[json!("absent"), json!("absent")]);
    for (name, values) in &columns {
        for (item, value) in items.iter_mut().zip(values.as_array().unwrap()).filter(|(_, value)| *value != "absent") {
            item[name] = value.clone();
        }
    }
    let things = drafted("", items, "--shared").await;
    things.leaves_open(&[]).makes_its_sample(&[]).await;
    assert_eq!(text(&things.draft, "schema").matches("  google.protobuf.Timestamp ").count(), 6);
}

#[tokio::test]
async fn what_a_value_leaves_open_is_a_decision() {
    for (table, name, values, decision, part) in [
        ("", "isActive", json!([1, 0]), "drafted as a `bool`", "bool is_active"),
        ("", "mode", json!([0, 1, 0, 1, 0, 1, 0, 1, 0, 1]), "If it is a boolean", "int64 mode"),
        (
            "",
            "start",
            json!(["2030-01-02T03:04:05+02:00", "2030-01-02T03:04:05Z"]),
            "zones other than UTC",
            "string start",
        ),
        ("", "go", json!(["2030-01-02T03:04:05.12Z", "2030-01-02T03:04:05.123456789Z"]), "`other_precision`", "%.9fZ"),
        ("", "deletedAt", json!(["2030-01-02T03:04:05Z", "absent"]), "DELETE_TIME", "Timestamp deleted_at"),
        ("", "image", json!(["a", null, "absent"]), "`other_empty`", "optional string image"),
        (
            "",
            "home",
            json!([{}, {"floor": null, "city": "a"}, {"floor": 1.5}, {}]),
            "\"home.floor\"",
            "optional string floor",
        ),
        ("", "dotnet", json!(["2030-01-02T03:04:05.1234567Z"]), "in no one `time_format`", "string dotnet"),
        ("", "unused", json!([null, null]), "has no value", "Value unused"),
        (r#"ttl_attribute: "ttl""#, "ttl", json!([4_000_000_000_u64, -1]), "stands for no time", "role: EXPIRE_TIME"),
        (r#"ttl_attribute: "ttl""#, "ttl", json!([1_900_000_000_000_u64]), "not seconds since 1970", "EPOCH_MILLIS"),
    ] {
        let things = drafted(table, holding(name, values.as_array().unwrap()), "--shared").await;
        things.leaves_open(&[decision]).has(&[part, "\n  rpc CreateThing"]).sidecar.run(&["audit"]).ok();
    }
    drafted("", holding("isActive", &[json!(1), json!(0)]), "--shared").await.makes_its_sample(&[]).await;
}

#[tokio::test]
async fn a_shard_after_a_tenant_is_not_part_of_it() {
    for (prefix, field) in [("", "pk_1"), ("TENANT#", "tenant_id")] {
        let item = |at: usize| json!({"pk": format!("{prefix}{}-{}", UUIDS[at % 2 * 3], at + 1), "sk": format!("p{at}"), "price": at});
        let products = drafted("", (0..4).map(item), &format!("--tenant {field}")).await;
        products.has(&["{$tenant}-{$shard}", "shards: { first: 1 count: 4 }"]).has_no_writes();
        products.leaves_open(&["random write shard from 1 to 4", "commented out"]);
        let method = format!("List{}", text(&list(&products.draft, "entities")[0], "name"));
        assert_eq!(products.sidecar.user(UUIDS[3], "ann").pages(&method, json!({}), "items").await.concat().len(), 2);
    }
}

fn order(at: usize, attributes: Value) -> Value {
    let mut item = json!({"pk": format!("ORDER#o{at}"), "sk": "ORDER", "id": format!("o{at}")});
    item.as_object_mut().unwrap().extend(attributes.as_object().unwrap().clone());
    item
}

#[tokio::test]
async fn a_sparse_index_gets_the_condition_that_its_items_meet() {
    let item = |at: usize| match at % 3 {
        0 => order(at, json!({"state": "it's open", "gsi1pk": "QUEUE", "gsi1sk": format!("o{at}")})),
        other => order(at, json!({"state": (["paid", "sent"][other - 1])})),
    };
    let orders = drafted(GSI1, (0..6).map(item), "--shared").await;
    orders.leaves_open(&["4 of 6 sampled items"]).has(&[r#"when: "state = 'it''s open'""#]).makes_its_sample(&[]).await;
}

#[tokio::test]
async fn writes_are_held_back_where_an_index_key_is_stale_or_cannot_be_kept() {
    let stale = |at: usize| {
        order(at, json!({"email": format!("u{at}@x"), "gsi1pk": format!("EMAIL#u{}@x", at.max(1)), "gsi1sk": "ORDER"}))
    };
    let orders = drafted(GSI1, (0..5).map(stale), "--shared").await;
    orders.has(&["EMAIL#{email}"]).has_no_writes().leaves_open(&["`wrong_index_key` of \"gsi1pk\" in 1 of 5"]);

    let by_day = |at: usize| {
        order(
            at,
            json!({"placed": format!("2030-01-0{at}T03:04:05Z"), "gsi1pk": format!("DAY#2030-01-0{at}"), "gsi1sk": "ORDER"}),
        )
    };
    let orders = drafted(GSI1, (1..4).map(by_day), "--shared").await;
    orders.has_no_writes().leaves_open(&["seems to be made from `placed`", "commented out"]);
    let enabled = text(&orders.draft, "schema").replace("\n  // ", "\n  ");
    let enabled = Setup::new(Backend::Engine).schema(&enabled).start().await;
    enabled.user("any", "admin").call("CreateOrder", json!({"id": "o1"})).await.ok();
}

#[tokio::test]
async fn fields_that_the_sample_does_not_tell_apart_are_pointed_out() {
    let shops =
        drafted("", ["a", "b"].map(|id| json!({"pk": "COUNTRY#UK", "sk": format!("SHOP#{id}")})), "--shared").await;
    shops.leaves_open(&[r#"always has "UK" after "COUNTRY""#]);
    let item = |at: usize| {
        order(
            at,
            json!({"buyer": format!("u{at}"), "payer": format!("u{at}"), "state": "OPEN", "gsi1pk": format!("BY#u{at}"), "gsi1sk": format!("OPEN#o{at}")}),
        )
    };
    let orders = drafted(GSI1, (0..3).map(item), "--shared").await;
    orders
        .leaves_open(&["`buyer`, but `payer` is the same", "`state`, which has one value"])
        .makes_its_sample(&[])
        .await;
}

#[tokio::test]
async fn a_value_that_holds_the_delimiter_makes_no_entity_of_its_own() {
    let book = |(at, topic): (usize, &str)| json!({"pk": format!("SHELF#{at}#{topic}"), "sk": "BOOK", "topic": topic});
    let books = drafted("", ["Go", "C#", "C# basics"].into_iter().enumerate().map(book), "--shared").await;
    books.has(&["SHELF#{shelf_id}#{topic}"]).leaves_open(&[]).makes_its_sample(&[]).await;
    assert_eq!(list(&books.draft, "entities").len(), 1);
}

#[test]
fn prose_in_a_key_with_a_name_of_its_own_is_not_split() {
    let posts = [("C#", "Issue #1"), ("C#", "Re: Issue"), ("Rust", "C# or F# first?"), ("Rust", "Why")];
    let items = posts.map(|(forum, subject)| json!({"forum": forum, "subject": subject, "cls": "Thread"}));
    let folder = Folder::with(&[("model.json", &model(&["forum", "subject"], items))]);
    let draft = parsed(&folder.run("import model.json --json").ok());
    assert_eq!(list(&draft, "entities").len(), 1);
    assert_has(&draft, &[r#"partition: "{forum}" sort: "{subject}""#]);
}

#[tokio::test]
async fn parts_of_a_key_are_found_whatever_joins_them() {
    let item = |at: usize| {
        order(
            at,
            json!({"region": (["eu", "us"][at % 2]), "rack_no": at + 8, "gsi1pk": format!("{}/rack_no_{}", ["eu", "us"][at % 2], at + 8), "gsi1sk": format!("v{}", at + 8)}),
        )
    };
    let orders = drafted(GSI1, (0..3).map(item), "--shared").await;
    orders
        .has(&[r#""{region}/rack_no_{rack_no|plain}" sort: "v{rack_no|plain}""#])
        .leaves_open(&[])
        .makes_its_sample(&[])
        .await;
}
