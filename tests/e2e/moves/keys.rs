//! Both forms of a key, served as one.

use std::collections::BTreeMap;

use leadkey_tests::{Sts, leadkey, on_engine_and_dynoxide, run};

use super::*;

/// What one tenant has, by id.
#[derive(Default)]
struct Model(BTreeMap<String, Value>);

impl Model {
    async fn write(&mut self, caller: &Caller, method: &str, request: Value) {
        let user = caller.call(method, request).await.ok();
        self.0.insert(user["id"].as_str().unwrap().into(), user);
    }

    /// Their ids sort on both sides of any leading text of a sort key.
    async fn create_each(&mut self, caller: &Caller, numbers: impl Iterator<Item = usize>) {
        for number in numbers {
            let id = format!("{}{number}", ["A", "m", "z"][number % 3]);
            self.write(caller, "Create", json!({"user": {"id": id, "visits": u8::from(number % 5 == 0)}})).await;
        }
    }

    async fn assert_served(&self, caller: &Caller) {
        let users = Vec::from_iter(self.0.values().cloned());
        for page_size in [4, 100] {
            assert_eq!(listed(caller, "List", page_size).await, users);
        }
        assert_eq!(listed(caller, "ListBack", 7).await, Vec::from_iter(users.iter().rev().cloned()));
        let visited = Vec::from_iter(users.iter().filter(|user| user.get("visits").is_some()).cloned());
        assert_eq!(listed(caller, "ListVisited", 2).await, visited);
        let asked = [ids(&users), vec!["none", "m#A0"]].concat();
        assert_eq!(caller.call("GetMany", json!({"ids": asked})).await.ok()["users"], json!(users));
        for user in users.iter().take(4) {
            assert_eq!(caller.call("Get", json!({"id": user["id"]})).await.ok(), *user);
        }
        caller.call("Get", id("none")).await.refused("NOT_FOUND");
    }
}

/// Adds a page to `users`, and gives the token for the next.
async fn turn_page(caller: &Caller, token: &Value, users: &mut Vec<Value>) -> Value {
    let page = caller.call("List", json!({"page_size": 3, "page_token": token})).await.ok();
    users.extend(page["users"].as_array().unwrap().clone());
    page["next_page_token"].clone()
}

async fn is_served_alike_at_each_step(backend: Backend, key: Move) {
    let versions = key.plain();
    let mut sidecar = setup(backend, &versions.old).start().await;
    let (ann, gus) = (sidecar.user("acme", "ann"), sidecar.user("globex", "gus"));
    let (mut acme, mut globex) = (Model::default(), Model::default());
    acme.create_each(&ann, 0..20).await;
    globex.create_each(&gus, 20..26).await;
    let mut paged = Vec::new();
    let mut token = turn_page(&ann, &json!(""), &mut paged).await;

    change(&mut sidecar, &versions.moving).await;
    acme.assert_served(&ann).await;
    // Some of these ids are the other tenant's too.
    acme.create_each(&ann, 20..32).await;
    for id in ["z2", "z23"] {
        ann.call("Create", json!({"user": {"id": id}})).await.refused("ALREADY_EXISTS");
        ann.call("Update", json!({"user": {"id": id, "name": "x", "etag": "old"}})).await.refused("STALE_ETAG");
        acme.write(&ann, "Put", json!({"user": {"id": id, "name": "put"}})).await;
        acme.write(&ann, "Visit", super::id(id)).await;
    }
    for gone in ["z5", "z26"] {
        ann.call("Delete", id(gone)).await.ok();
        ann.call("Visit", id(gone)).await.refused("NOT_FOUND");
        acme.0.remove(gone);
    }
    gus.call("Visit", id("A0")).await.refused("NOT_FOUND");
    acme.assert_served(&ann).await;
    globex.assert_served(&gus).await;
    token = turn_page(&ann, &token, &mut paged).await;
    sidecar.run(&["audit"]).failed(&["`leadkey backfill` repairs"]);

    assert!(backfill(&sidecar)["moved"].as_u64() > Some(10));
    acme.assert_served(&ann).await;
    token = turn_page(&ann, &token, &mut paged).await;
    assert_eq!(backfill(&sidecar).get("moved"), None);

    change(&mut sidecar, &versions.new).await;
    acme.assert_served(&ann).await;
    globex.assert_served(&gus).await;
    sidecar.run(&["audit"]).ok();
    assert_eq!(sidecar.items("app").await.len(), acme.0.len() + globex.0.len());
    while !token.is_null() {
        token = turn_page(&ann, &token, &mut paged).await;
    }
    assert_eq!(ids(&paged), Vec::from_iter(acme.0.keys()));
}

on_engine_and_dynoxide! {
    async fn a_key_gains_the_tenant_and_more_shards(backend) {
        is_served_alike_at_each_step(backend, GAINS_TENANT).await;
    }

    async fn a_key_gains_shards_beside_those_that_it_has(backend) {
        is_served_alike_at_each_step(backend, MORE_SHARDS).await;
    }

    async fn a_sort_key_gains_leading_text_in_the_same_partition(backend) {
        is_served_alike_at_each_step(backend, GAINS_PREFIX).await;
    }

    async fn a_key_gains_shards_and_another_sort_key(backend) {
        is_served_alike_at_each_step(backend, GAINS_SHARDS).await;
    }

    async fn an_id_that_spells_another_items_present_key_does_not_reach_that_item(backend) {
        let key = Move { from: r#"partition: "{id}" sort: "USER""#, to: r#"partition: "T#{$tenant}#{id}" sort: "USER""# };
        let mut versions = key.plain();
        for schema in [&mut versions.old, &mut versions.moving] {
            *schema = schema.replace("message Paging {", "message Paging { string id = 3;");
        }
        let mut sidecar = setup(backend, &versions.old).start().await;
        let ann = sidecar.user("acme", "ann");
        let early = create(&ann, id("early")).await;
        change(&mut sidecar, &versions.moving).await;
        let late = create(&ann, id("late")).await;
        for caller in [&ann, &sidecar.user("globex", "gus")] {
            caller.call("Get", id("T#acme#late")).await.refused("NOT_FOUND");
            caller.call("Delete", id("T#acme#late")).await.refused("NOT_FOUND");
            assert_eq!(caller.call("List", id("T#acme#late")).await.ok(), json!({}));
        }
        for user in [early, late] {
            assert_eq!(ann.call("List", json!({"id": user["id"], "page_size": 1})).await.ok()["users"], json!([user]));
        }
        assert_eq!(backfill(&sidecar)["moved"], 1);
    }

    async fn an_index_key_is_read_in_both_forms_until_the_backfill_rewrites_it(backend) {
        let method = r#"rpc ListTeam(Team) returns (Many) { option (leadkey.v1.pattern) = { query: { entity: "User" index: "ByTeam" } }; }"#;
        let indexed = |index: &str| {
            schema(&format!(r#"key: {{ {} }} index: {{ name: "ByTeam" sort: "{{id}}" {index} }}"#, GAINS_SHARDS.from), VISITS, method)
        };
        let (from, to) = (r#"partition: "T#{$tenant}#{team}""#, r#"partition: "TEAM#{$tenant}#{team}#{$shard}" shards: { count: 3 by: "id" }"#);
        let mut sidecar = setup(backend, &indexed(from)).start().await;
        let (ann, mut users) = (sidecar.user("acme", "ann"), Vec::new());
        for name in ["a", "b", "c", "d"] {
            if name == "c" {
                change(&mut sidecar, &indexed(&format!("{to} formerly: {{ {from} }}"))).await;
            }
            users.push(create(&ann, json!({"id": name, "team": "red"})).await);
        }
        assert_eq!(ann.call("ListTeam", json!({"team": "red"})).await.ok()["users"], json!(users));
        assert_eq!(backfill(&sidecar)["index_keys"], 2);
        change(&mut sidecar, &indexed(to)).await;
        assert_eq!(ann.call("ListTeam", json!({"team": "red"})).await.ok()["users"], json!(users));
    }

    async fn a_write_under_either_key_clears_the_cached_reads_of_both(backend) {
        let cached = |name: &str, request: &str, response: &str, verb: &str| {
            format!(r#"rpc {name}({request}) returns ({response}) {{ option (leadkey.v1.pattern) = {{ {verb}: {{ entity: "User" }} cache: {{ max_age: "10m" }} }}; }}"#)
        };
        let methods = cached("Kept", "Id", "User", "get") + &cached("AllKept", "Paging", "Page", "query");
        let versions = GAINS_TENANT.with("", "", &methods);
        let mut sidecar = setup(backend, &versions.old).start().await;
        let ann = sidecar.user("acme", "ann");
        create(&ann, id("early")).await;
        change(&mut sidecar, &versions.moving).await;
        create(&ann, id("late")).await;
        for name in ["early", "late"] {
            for (method, request) in [("Kept", id(name)), ("AllKept", json!({}))] {
                ann.call(method, request.clone()).await.ok();
                assert_eq!(ann.call(method, request).await.cache(), "hit");
            }
            let visited = ann.call("Visit", id(name)).await.ok();
            assert_eq!(ann.call("Kept", id(name)).await.ok(), visited);
            assert!(listed(&ann, "AllKept", 0).await.contains(&visited));
        }
    }

    async fn erasing_a_tenant_finds_its_items_under_both_keys(backend) {
        let versions = GAINS_TENANT.plain();
        let mut sidecar = setup(backend, &versions.old).start().await;
        let (ann, gus) = (sidecar.user("acme", "ann"), sidecar.user("globex", "gus"));
        create(&ann, id("early")).await;
        create(&gus, id("theirs")).await;
        change(&mut sidecar, &versions.moving).await;
        create(&ann, id("late")).await;
        sidecar.run(&["tenant", "erase", "acme", "--confirm", "acme"]).ok();
        let left = sidecar.items("app").await;
        assert_eq!(Vec::from_iter(left.iter().map(|item| &item["id"]["S"])), ["theirs"]);
    }
}

#[tokio::test]
async fn a_tenants_session_may_reach_both_forms() {
    let sts = Sts::start();
    let sidecar = setup(Backend::Dynoxide, &GAINS_TENANT.plain().moving).tenant_role(&sts).start().await;
    sidecar.user("acme", "ann").call("Get", id("a")).await.refused("NOT_FOUND");
    let policy: Value = serde_json::from_str(&sts.policy(0)).unwrap();
    let keys = &policy["Statement"][0]["Condition"]["ForAllValues:StringLike"]["dynamodb:LeadingKeys"];
    assert_eq!(*keys, json!(["T#acme#U#*", "U#*"]));
}

#[test]
fn cost_and_explain_count_both_forms() {
    let deployment = setup(Backend::Engine, &GAINS_TENANT.plain().moving).write();
    let traffic = "entities.User = { size = 500, count = 1000 }\n[methods]\n\
        Get.per_second = 1\nCreate.per_second = 1\nVisit.per_second = 1\nList = { per_second = 1, items = 16 }";
    let files = [deployment.write("traffic.toml", traffic), deployment.path("schema.proto")];
    let printed = run(leadkey().arg("cost").args(files)).ok();
    let units = |method: &str| {
        let row = printed.lines().find(|line| line.split_whitespace().next() == Some(method)).unwrap();
        row.split_whitespace().skip(3).take(2).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(["Get", "Create", "Visit", "List"].map(units), ["2 -", "- 4", "1 1", "20 -"], "{printed}");

    let explained = deployment.run(&["explain", "List", "{}", "--tenant", "acme"]).ok();
    assert!(["\"U#3\"", "T#acme#U#15", "`formerly`"].iter().all(|text| explained.contains(text)), "{explained}");
    let explained = deployment.run(&["explain", "Create", r#"{"user": {"id": "a"}}"#, "--tenant", "acme"]).ok();
    assert!(explained.contains("ConditionCheck"), "{explained}");
}

#[tokio::test]
async fn the_manuals_example_moves_the_items_of_the_schema_that_it_describes() {
    let [key, fields] = &crate::docs::blocks("docs/moves.md", "proto")[..] else { panic!("it has two examples") };
    let earlier = "int32 visits = 9 [(leadkey.v1.field).encoding = STRING]; string phone = 10; string tags = 11;";
    let mut sidecar =
        setup(Backend::Engine, &schema(&format!("key: {{ {} }}", GAINS_TENANT.from), earlier, "")).start().await;
    let ann = sidecar.user("acme", "ann");
    let user =
        fields::with_tags_as_list(create(&ann, json!({"id": "a", "visits": 2, "phone": "555", "tags": "new"})).await);
    change(&mut sidecar, &schema(key, fields, "")).await;
    assert_eq!(backfill(&sidecar)["moved"], 1);
    assert_eq!(ann.call("Get", id("a")).await.ok(), user);
    let present = json!({"visits": {"N": "2"}, "tel": {"S": "555"}, "tags": {"L": [{"S": "new"}]}});
    assert_eq!(fields::stored(&mut sidecar, "a").await, present);
}
