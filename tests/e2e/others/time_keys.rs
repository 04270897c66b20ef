//! Times in keys as other code writes them: in lower case, and with as many fraction digits as each happens to have.

use leadkey_tests::on_each_backend;

use super::*;

fn by_time(part: &str, options: &str) -> Sketch {
    let at = "google.protobuf.Timestamp at = 1";
    let key = format!(r#"key: {{ partition: "T#{{$tenant}}" sort: "DOC#{part}" }}"#);
    let mut schema =
        standard_methods(&key, &format!("{at} {options}; string id = 2; string title = 3;"), &format!("{at};"));
    for (name, test) in RANGES {
        let query = querying(&format!(r#"where: "at {test} :bound""#));
        schema = schema.rpc(name, &format!("google.protobuf.Timestamp bound = 1; {PAGE_REQUEST}"), PAGE, &query);
    }
    schema
}

const RANGES: [(&str, &str); 5] = [("Before", "<"), ("Until", "<="), ("At", "="), ("From", ">="), ("After", ">")];

/// `ids` are those of all items, in the order of their times. Each time must divide them at its own item.
async fn assert_ranges(app: &App, ids: &[&str], times: &[&str]) {
    for (at, time) in times.iter().enumerate() {
        let expected = [&ids[..at], &ids[..=at], &ids[at..=at], &ids[at..], &ids[at + 1..]];
        for ((method, _), expected) in RANGES.into_iter().zip(expected) {
            let mut found = app.ids(method, json!({"bound": time, "page_size": 2})).await;
            // Within one second, keys of mixed precision are not in the order of their times.
            found.sort();
            assert_eq!(found, expected, "{method} {time}");
        }
    }
}

fn timed(key: &str, time: &str, id: &str) -> Value {
    item(&format!("DOC#{key}"), json!({"at": s(time), "id": s(id)}))
}

const IDS: [&str; 7] = ["a", "b", "c", "d", "e", "f", "g"];
const MIXED: [&str; 7] = [
    "2030-01-02T03:04:04.999999Z",
    "2030-01-02T03:04:05Z",
    "2030-01-02T03:04:05.120Z",
    "2030-01-02T03:04:05.123456Z",
    "2030-01-02T03:04:05.5Z",
    "2030-01-02T03:04:06.000Z",
    "2030-01-02T03:04:07.000000Z",
];

fn mixed() -> Vec<Value> {
    MIXED.iter().zip(IDS).map(|(time, id)| timed(time, time, id)).collect()
}

on_each_backend! {
    async fn times_in_lower_case_are_served(backend) {
        let schema = by_time("{at|lower}", r#"[(leadkey.v1.field).time_format = "%Y-%m-%dT%H:%M:%S%.3fZ"]"#);
        let times = ["2030-01-02T03:04:05.000Z", "2030-01-02T03:04:05.120Z", "2030-01-03T00:00:00.000Z"];
        let ids = ["a", "b", "c"];
        let items = [0, 1, 2].map(|at| timed(&times[at].to_lowercase(), times[at], ids[at]));
        for mut app in App::both_ways(backend, &schema, &items[..2]).await {
            app.write("Create", json!({"at": times[2], "id": "c"})).await.ok();
            assert_ranges(&app, &ids, &times).await;
            assert_eq!(app.caller.call("Get", json!({"at": times[1]})).await.ok()["id"], "b");
            assert_eq!(app.table().await, items);
        }
    }

    async fn times_of_mixed_precision_are_served(backend) {
        let schema = by_time("{at}", r#"[(leadkey.v1.field).time_format = "%Y-%m-%dT%H:%M:%S%.fZ"]"#);
        for mut app in App::both_ways(backend, &schema, &mixed()).await {
            assert_ranges(&app, &IDS, &MIXED).await;
            for (time, id) in MIXED.iter().zip(IDS) {
                assert_eq!(app.caller.call("Get", json!({"at": time})).await.ok()["id"], id);
                app.write("Create", json!({"at": time})).await.refused("ALREADY_EXISTS");
                app.update("title", json!({"at": time, "title": "updated"})).await.ok();
                app.write("Put", json!({"at": time, "id": id, "title": "put"})).await.ok();
            }
            let expected = Vec::from_iter(mixed().iter().map(|item| with(item, json!({"title": s("put")}))));
            assert_eq!(app.table().await, sorted(&expected));
            for (time, id) in MIXED.iter().zip(IDS) {
                assert_eq!(app.write("Delete", json!({"at": time})).await.ok()["id"], id);
            }
            assert_eq!(app.table().await.len(), 0);
        }
    }

    async fn ranges_in_the_default_format_find_times_of_any_precision(backend) {
        assert_ranges(&App::start(backend, &by_time("{at}", ""), &mixed()).await, &IDS, &MIXED).await;
    }

    async fn a_key_with_nanoseconds_does_not_address_the_item_that_it_rounds_to(backend) {
        let times = ["2030-01-02T03:04:05.123456Z", "2030-01-02T03:04:05.123456789Z"];
        let items = [timed(times[0], times[0], "a"), timed(times[1], times[1], "b")];
        for mut app in App::both_ways(backend, &by_time("{at}", ""), &items).await {
            assert_eq!(app.write("Delete", json!({"at": times[1]})).await.ok(), json!({"at": times[1], "id": "b"}));
            assert_eq!(app.table().await, items[..1]);
        }
    }
}
