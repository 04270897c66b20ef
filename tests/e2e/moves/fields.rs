//! Both forms of a field, served as one.

use leadkey_tests::on_engine_and_dynoxide;

use super::*;

/// Each field's type and name, its options before and after, and its `formerly`.
const FIELDS: [(&str, &str, &str, &str); 10] = [
    ("int32 visits", "encoding: STRING", "", "encoding: STRING"),
    ("string phone", "", r#"attribute: "tel""#, r#"attribute: "phone""#),
    ("repeated string tags", "", "", "single: true"),
    ("repeated string roles", "encoding: SET", "", "encoding: SET"),
    ("string price", "", "encoding: NUMBER", ""),
    ("google.protobuf.Timestamp seen", "encoding: EPOCH_SECONDS", "", "encoding: EPOCH_SECONDS"),
    (
        "google.protobuf.Timestamp paid",
        "encoding: EPOCH_SECONDS",
        r#"attribute: "paid_ms" encoding: EPOCH_MILLIS"#,
        r#"attribute: "paid" encoding: EPOCH_SECONDS"#,
    ),
    (
        "google.protobuf.Timestamp born",
        r#"time_format: "%d/%m/%Y""#,
        r#"time_format: "%Y%m%d""#,
        r#"time_format: "%d/%m/%Y""#,
    ),
    ("Id boss", "encoding: JSON", "", "encoding: JSON"),
    (
        "int64 version",
        r#"role: VERSION may_repeat: true"#,
        r#"role: VERSION may_repeat: true attribute: "v""#,
        r#"attribute: "version""#,
    ),
];

pub fn versions() -> Versions {
    let with = |options: &dyn Fn(&str, &str, &str) -> String| {
        let field = |(number, (field, old, new, former)): (usize, (&str, &str, &str, &str))| {
            format!("{field} = {number} [(leadkey.v1.field) = {{ {} }}];\n", options(old, new, former))
        };
        schema(&format!("key: {{ {} }}", GAINS_SHARDS.from), &String::from_iter((9..).zip(FIELDS).map(field)), "")
    };
    Versions {
        old: with(&|old, _, _| old.into()).replace("repeated string tags", "string tags"),
        moving: with(&|_, new, former| format!("{new} formerly: {{ {former} }}")),
        new: with(&|_, new, _| new.into()),
    }
}

/// As a caller of the old schema gives it.
pub fn user(id: &str) -> Value {
    let time = "2024-03-04T00:00:00Z";
    json!({
        "id": id, "visits": 7, "phone": "555", "tags": "new", "roles": ["a", "b"], "price": "1.5",
        "seen": time, "paid": time, "born": time, "boss": {"id": "b"},
    })
}

pub fn with_tags_as_list(mut user: Value) -> Value {
    user["tags"] = json!([user["tags"]]);
    user
}

/// The attributes of the fields that change.
pub async fn stored(sidecar: &mut Sidecar, id: &str) -> Value {
    let mut item = sidecar.items("app").await.into_iter().find(|item| item["id"]["S"] == id).unwrap();
    let others = ["PK", "SK", "id", "tenant", "etag", "create_time", "update_time"];
    item.as_object_mut().unwrap().retain(|name, _| !others.contains(&name.as_str()));
    item
}

pub fn in_present_form() -> Value {
    json!({
        "visits": {"N": "7"}, "tel": {"S": "555"}, "tags": {"L": [{"S": "new"}]}, "roles": {"L": [{"S": "a"}, {"S": "b"}]},
        "price": {"N": "1.5"}, "seen": {"S": "2024-03-04T00:00:00.000000Z"}, "paid_ms": {"N": "1709510400000"},
        "born": {"S": "20240304"}, "boss": {"M": {"id": {"S": "b"}}}, "v": {"N": "1"},
    })
}

on_engine_and_dynoxide! {
    async fn each_kind_of_former_field_is_read_and_then_converted_with_its_etag_and_times(backend) {
        let versions = versions();
        let mut sidecar = setup(backend, &versions.old).start().await;
        let ann = sidecar.user("acme", "ann");
        let early = with_tags_as_list(create(&ann, user("early")).await);
        let blank = create(&ann, id("blank")).await;
        change(&mut sidecar, &versions.moving).await;
        let late = create(&ann, with_tags_as_list(user("late"))).await;
        let all = [blank, early, late];
        assert_eq!(listed(&ann, "List", 10).await, all);
        assert_eq!(ids(&listed(&ann, "ListVisited", 10).await), ["early", "late"]);
        assert_eq!(stored(&mut sidecar, "late").await, in_present_form());
        sidecar.run(&["audit"]).failed(&["`leadkey backfill` repairs 2"]);

        assert_eq!(backfill(&sidecar)["converted"], 2);
        assert_eq!(stored(&mut sidecar, "early").await, in_present_form());
        change(&mut sidecar, &versions.new).await;
        assert_eq!(listed(&ann, "List", 10).await, all);
        sidecar.run(&["audit"]).ok();
    }

    async fn a_write_converts_the_fields_that_it_sets_and_leaves_no_former_value_behind(backend) {
        let versions = versions();
        let mut sidecar = setup(backend, &versions.old).start().await;
        let ann = sidecar.user("acme", "ann");
        for id in ["visited", "cleared"] {
            create(&ann, user(id)).await;
        }
        change(&mut sidecar, &versions.moving).await;
        let mut expected = stored(&mut sidecar, "visited").await;
        assert_eq!(ann.call("Visit", id("visited")).await.ok()["visits"], 8);
        ann.call("Update", json!({"user": {"id": "visited", "phone": "1", "version": "1"}})).await.refused("STALE_ETAG");
        ann.call("Update", json!({"user": {"id": "visited", "phone": "1", "version": "2"}})).await.ok();
        expected.as_object_mut().unwrap().retain(|name, _| name != "phone" && name != "version");
        (expected["visits"], expected["tel"], expected["v"]) = (json!({"N": "8"}), json!({"S": "1"}), json!({"N": "3"}));
        assert_eq!(stored(&mut sidecar, "visited").await, expected);

        let cleared = ann.call("Put", json!({"user": {"id": "cleared"}})).await.ok();
        assert_eq!(ann.call("Get", id("cleared")).await.ok(), cleared);
        assert!(["phone", "paid", "tags", "visits", "boss"].iter().all(|field| cleared.get(field).is_none()), "{cleared}");
    }

    async fn a_former_value_that_the_new_form_cannot_hold_is_a_finding_until_a_write_replaces_it(backend) {
        let versions = versions();
        let mut sidecar = setup(backend, &versions.old).start().await;
        let ann = sidecar.user("acme", "ann");
        create(&ann, json!({"id": "a", "price": "free"})).await;
        change(&mut sidecar, &versions.moving).await;
        ann.call("Get", id("a")).await.refused("BAD_STORED_ITEM").saying("`price`");
        sidecar.run(&["backfill"]).failed(&["findings beyond a backfill: 1"]);
        assert_eq!(ann.call("Update", json!({"user": {"id": "a", "price": "0"}})).await.ok()["price"], "0");
        backfill(&sidecar);
    }
}

#[tokio::test]
async fn a_repeat_is_known_on_either_side_of_a_move() {
    let versions = versions();
    let mut old = setup(Backend::Dynoxide, &versions.old).start().await;
    old.write("schema.proto", &versions.moving);
    let mut moving = old.another().await;
    let keyed = |sidecar: &Sidecar, key: &str| sidecar.user("acme", "ann").with_idempotency_key(key);
    let as_list = |id| with_tags_as_list(user(id));
    let first = with_tags_as_list(create(&keyed(&old, "a"), user("a")).await);
    assert_eq!(create(&keyed(&moving, "a"), as_list("a")).await, first);
    let second = create(&keyed(&moving, "b"), as_list("b")).await;
    assert_eq!(with_tags_as_list(create(&keyed(&old, "b"), user("b")).await), second);

    old.stop().await;
    backfill(&moving);
    change(&mut moving, &versions.moving).await;
    assert_eq!(create(&keyed(&moving, "a"), as_list("a")).await, first);
    keyed(&moving, "a").call("Create", json!({"user": as_list("c")})).await.refused("IDEMPOTENCY_KEY_REUSED");
    let third = create(&keyed(&moving, "c"), as_list("c")).await;
    change(&mut moving, &versions.new).await;
    assert_eq!(create(&keyed(&moving, "c"), as_list("c")).await, third);
}
