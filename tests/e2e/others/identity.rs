//! An item is an entity's only if its fields make its key. No item is shown under an identity that addresses another.

use leadkey_tests::on_each_backend;

use super::*;

/// The sort key is a number of seconds.
fn readings(options: &str) -> Sketch {
    let at = "google.protobuf.Timestamp at = 1";
    let fields = format!("{at} [(leadkey.v1.field) = {{ {options} }}]; string id = 2;");
    standard_methods(r#"key: { partition: "T#{$tenant}" sort: "{at}" }"#, &fields, &format!("{at};"))
}

fn two_readings() -> [Value; 2] {
    [("1800000000", "whole"), ("1800000000.5", "half")]
        .map(|(at, id)| json!({"PK": s("T#acme"), "SK": n(at), "at": n(at), "id": s(id)}))
}

fn indexed() -> Sketch {
    docs_with(r#"index: { name: "GSI1" partition: "T#{$tenant}#{title}" sort: "{id}" }"#, "string title = 2;")
}

on_each_backend! {
    async fn a_listed_item_with_a_fraction_in_its_key_never_addresses_its_neighbour(backend) {
        for mut app in App::both_ways(backend, &readings("encoding: EPOCH_SECONDS"), &two_readings()).await {
            let half = json!({"at": "2027-01-15T08:00:00.500Z", "id": "half"});
            assert_eq!(app.list("List", json!({})).await[1], half);
            assert_eq!(app.write("Delete", json!({"at": half["at"]})).await.ok(), half);
            // A second delete, such as a retry, must not fall on the neighbour.
            app.write("Delete", json!({"at": half["at"]})).await.refused("NOT_FOUND");
            assert_eq!(app.table().await, two_readings()[..1]);
        }
    }

    async fn exact_seconds_address_both_items(backend) {
        for mut app in App::both_ways(backend, &readings("encoding: NUMBER"), &two_readings()).await {
            let half = json!({"at": "2027-01-15T08:00:00.500Z", "id": "half"});
            assert_eq!(app.list("List", json!({})).await[1], half);
            assert_eq!(app.write("Delete", json!({"at": half["at"]})).await.ok(), half);
            assert_eq!(app.table().await, two_readings()[..1]);
        }
    }

    async fn an_undeclared_child_is_not_listed_as_its_parent_or_backfilled(backend) {
        let child = item("DOC#1#ITEM#1", json!({"id": s("1"), "title": s("child")}));
        let parent = doc("1", json!({"title": s("parent")}));
        let mut app = App::start(backend, &indexed(), &[parent.clone(), child.clone()]).await;
        assert_eq!(app.list("List", json!({})).await, [json!({"id": "1", "title": "parent"})]);
        assert_eq!(app.skipped().await, 1.0);
        app.wait_for_log("DOC#1#ITEM#1").await;

        app.sidecar.stop().await;
        app.sidecar.run(&["backfill"]).ok();
        let filled = with(&parent, json!({"GSI1PK": s("T#acme#parent"), "GSI1SK": s("1")}));
        assert_eq!(app.table().await, sorted(&[filled, child]));
    }

    async fn no_call_reaches_an_item_whose_fields_make_another_key(backend) {
        let items = [item("DOC#1#ITEM#1", json!({"id": s("1")})), item("DOC#2", json!({"id": s("3")}))];
        for mut app in App::both_ways(backend, &docs("string title = 2;"), &items).await {
            for id in ["1#ITEM#1", "2"] {
                let new = json!({"id": id, "title": "new"});
                app.get(id).await.refused("NOT_FOUND");
                app.update("title", new.clone()).await.refused("NOT_FOUND");
                app.write("Delete", json!({"id": id})).await.refused("NOT_FOUND");
                app.write("Upsert", json!({"doc": new})).await.refused("ALREADY_EXISTS");
                app.write("Create", new.clone()).await.refused("ALREADY_EXISTS");
                app.write("Put", new).await.refused("ALREADY_EXISTS");
            }
            assert_eq!(app.table().await, sorted(&items));
        }
    }

    async fn an_item_that_lacks_the_attribute_of_its_key_is_still_its_entitys(backend) {
        let items = [item("DOC#1", json!({})), item("DOC#2", json!({"id": stored_null()})), item("DOC#3", json!({"id": n(3)}))];
        for mut app in App::both_ways(backend, &docs("string title = 2;"), &items).await {
            assert_eq!(app.ids("List", json!({})).await, ["1", "2", "3"]);
            for id in ["1", "2", "3"] {
                let new = json!({"id": id, "title": "new"});
                assert_eq!(app.update("title", new.clone()).await.ok(), new);
            }
            assert_eq!(app.table().await, items.clone().map(|item| with(&item, json!({"title": s("new")}))));
        }
    }

    async fn a_number_with_other_padding_is_not_shown_as_the_item_that_a_get_finds(backend) {
        let number = "int32 number = 1;";
        let key = r#"key: { partition: "T#{$tenant}" sort: "DOC#{number|plain}" }"#;
        let schema = standard_methods(key, &format!("{number} string id = 2;"), number);
        let items = [
            item("DOC#7", json!({"number": n(7), "id": s("plain")})),
            item("DOC#007", json!({"number": n(7), "id": s("padded")})),
            item("DOC#07", json!({"id": s("padded, with no attribute")})),
        ];
        assert_eq!(App::start(backend, &schema, &items).await.ids("List", json!({})).await, ["plain"]);
    }
}
