//! Large values in the images of a watch.

use leadkey_tests::{Backend, Setup, Watching};
use serde_json::{Value, json};

use super::{Site, noise, refrain};

async fn pages(watching: &mut Watching) -> [Value; 2] {
    let change = watching.change().await;
    ["before", "after"].map(|image| change[image]["page"].clone())
}

on_each_store! {
    async fn a_watch_that_is_behind_has_the_values_of_each_moment(store) {
        let site = Site::start(store, "").await;
        let start = json!({"resume_token": site.ann.watch("Watch", json!({})).await.token});
        let mut titles = site.ann.watch("WatchTitles", json!({})).await;
        let (first, second) = (noise(1, 500_000), refrain(5000));
        site.put_page("a", &first).await;
        site.put_page("a", &second).await;
        site.ann.call("Delete", json!({"id": "a"})).await.ok();
        site.collect();
        let fetches = site.fetches().await;
        for _ in 0..3 {
            assert_eq!(pages(&mut titles).await, [Value::Null, Value::Null]);
        }
        assert_eq!(site.fetches().await, fetches);

        let mut watching = site.ann.watch("Watch", start).await;
        for expected in [json!([null, first]), json!([first, second]), json!([second, null])] {
            assert!(json!(pages(&mut watching).await) == expected);
        }
        super::limits::assert_no_room_is_held(&site).await;
    }

    async fn an_erased_value_is_left_out_of_its_image_and_a_lost_one_stops_the_watch(store) {
        let site = Site::start(store, "").await;
        let start = json!({"resume_token": site.ann.watch("Watch", json!({})).await.token});
        site.put_page("erased", &noise(1, 3000)).await;
        site.ann.call("Delete", json!({"id": "erased"})).await.ok();
        site.put_page("lost", &noise(2, 3000)).await;
        for name in site.values().await {
            site.objects.delete(&name).await;
        }
        let (changes, refusal) = site.ann.watch("Watch", start).await.ended("BAD_STORED_ITEM").await;
        let [created, deleted] = &changes[..] else { panic!("{changes:?}") };
        assert_eq!((&created["after"]["id"], &created["after"]), (&json!("erased"), &deleted["before"]));
        assert_eq!(created["after"]["page"], Value::Null);
        let mut beyond = site.ann.watch("Watch", json!({"resume_token": refusal.info["skip_token"]})).await;
        assert_eq!(beyond.change().await["after"]["id"], "lost");
    }
}

#[tokio::test]
async fn uploading_the_same_value_again_does_not_give_away_a_write_to_a_hidden_field() {
    let hidden = r#"string title = 2; string note = 99 [(leadkey.v1.field).read_scopes = "secrets"];"#;
    let setup = Setup::new(Backend::Engine).schema(&super::SCHEMA.replacen("string title = 2;", hidden, 1));
    let site = Site::of(setup.start().await, None);
    site.put_page("a", &noise(1, 3000)).await;
    let mut watching = site.sidecar.user_with_scopes("acme", "bob", &[]).watch("Watch", json!({})).await;
    site.ann.call("Put", json!({"id": "a", "page": noise(1, 3000), "note": "n"})).await.ok();
    site.put_page("b", "next").await;
    assert_eq!(watching.change().await["after"]["id"], "b");
}
