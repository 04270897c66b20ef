//! What a stream carries.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use leadkey_store::{Change, ItemKey, Store, Write};
use leadkey_tests::{Dev, Process, leadkey, on_each_backend, repository};

use super::*;

on_each_backend! {
    async fn creates_updates_and_deletes_arrive_in_order_with_both_images(backend) {
        let sidecar = board(backend).start().await;
        let ann = sidecar.user("acme", "ann");
        put(&ann, "early", "unseen").await;
        let mut all = ann.watch("Watch", json!({})).await;
        let began = timestamp(-1);
        let created = ann.call("Put", json!({"note": {"id": "a", "text": "1"}})).await.ok();
        put(&ann, "a", "2").await;
        ann.call("Delete", json!({"id": "a"})).await.ok();

        let first = all.change().await;
        assert_eq!((first.get("before"), &first["after"], first.get("expired")), (None, &created, None));
        assert!((&began[..19]..=&timestamp(0)[..19]).contains(&&first["change_time"].as_str().unwrap()[..19]));
        expect(&mut all, &["a: 1 > 2", "a: 2 > -"]).await;
    }

    async fn an_item_enters_and_leaves_a_condition_as_if_created_and_deleted(backend) {
        let sidecar = board(backend).start().await;
        let ann = sidecar.user("acme", "ann");
        let mut pinned = ann.watch("WatchPinned", json!({"prefix": "p"})).await;
        let mut one = ann.watch("WatchOne", json!({"id": "p1"})).await;
        for (id, text, is_pinned) in
            [("p1", "1", false), ("q", "x", true), ("p1", "2", true), ("p10", "y", false), ("p1", "3", true), ("p1", "4", false)]
        {
            put_note(&ann, json!({"id": id, "text": text, "pinned": is_pinned})).await;
        }
        expect(&mut pinned, &["p1: - > 2", "p1: 2 > 3", "p1: 3 > -"]).await;
        expect(&mut one, &["p1: - > 1", "p1: 1 > 2", "p1: 2 > 3", "p1: 3 > 4"]).await;
        ann.watch_refused("WatchOne", json!({}), "BAD_REQUEST").await.saying("`id` is empty");
    }

    async fn a_soft_delete_is_a_delete_and_one_stream_carries_several_entities(backend) {
        let sidecar = board(backend).start().await;
        let ann = sidecar.user("acme", "ann");
        let (mut both, mut notes) = (ann.watch("WatchBoth", json!({})).await, ann.watch("Watch", json!({})).await);
        for (method, request) in [("PutDraft", json!({"draft": {"id": "d"}})), ("DeleteDraft", json!({"id": "d"}))] {
            ann.call(method, request).await.ok();
        }
        ann.call("PutDraft", json!({"draft": {"id": "d"}})).await.ok();
        put(&ann, "n", "1").await;
        for image in ["after", "before", "after"] {
            assert_eq!(both.change().await, json!({image: {"draft": {"id": "d"}}}));
        }
        assert_eq!(both.change().await["after"]["note"]["id"], "n");
        expect(&mut notes, &["n: - > 1"]).await;
    }

    async fn an_expired_item_is_absent_and_its_removal_says_why(backend) {
        let sidecar = board(backend).start().await;
        let ann = sidecar.user("acme", "ann");
        let mut all = ann.watch("Watch", json!({})).await;
        put(&ann, "a", "1").await;
        put_note(&ann, json!({"id": "a", "text": "2", "expire_time": timestamp(-5)})).await;
        expect(&mut all, &["a: - > 1"]).await;
        if backend != Backend::Engine {
            // In place of the sweep, which the emulators make seldom or never.
            let key = serde_json::from_value(json!({"PK": {"S": "T#acme"}, "SK": {"S": "NOTE#a"}})).unwrap();
            let delete = Write { target: ItemKey { table: "board".into(), key }, change: Change::Delete, condition: None };
            sidecar.dynamodb().write(delete.into()).await.unwrap();
        }
        for expected in ["a: 1 > -", "a: 2 > -"] {
            let change = all.change().await;
            assert_eq!((told(&change).as_str(), &change["expired"]), (expected, &json!(true)));
        }
        put_note(&ann, json!({"id": "b", "text": "dead", "expire_time": "2001-01-01T00:00:00Z"})).await;
        put(&ann, "b", "new").await;
        expect(&mut all, &["b: - > new"]).await;
    }

    async fn direct_writes_arrive_unless_they_change_nothing_that_the_schema_names(backend) {
        let sidecar = board(backend).start().await;
        let mut all = sidecar.user("acme", "ann").watch("Watch", json!({})).await;
        let mut annotated = stored("a", "1");
        annotated["legacy"] = json!({"N": "7"});
        for item in [stored("a", "1"), annotated, json!({"PK": {"S": "T#acme"}, "SK": {"S": "OTHER"}}), stored("a", "2")] {
            load(&sidecar, json!([item]));
        }
        expect(&mut all, &["a: - > 1", "a: 1 > 2"]).await;
    }

    async fn an_item_that_cannot_be_decoded_ends_the_stream_and_can_be_passed_over(backend) {
        let sidecar = board(backend).start().await;
        let (ann, bob) = (sidecar.user("acme", "ann"), sidecar.user("globex", "bob"));
        let (mut all, mut other) = (ann.watch("Watch", json!({})).await, bob.watch("Watch", json!({})).await);
        let mut bad = stored("a", "2");
        bad["pinned"] = json!({"S": "yes"});
        put(&ann, "a", "1").await;
        load(&sidecar, json!([bad]));
        put(&ann, "b", "1").await;
        put(&bob, "c", "1").await;

        let (changes, refusal) = all.ended("BAD_STORED_ITEM").await;
        assert_eq!((changes.len(), refusal.info["field"].as_str()), (1, "pinned"));
        ann.watch_refused("Watch", after(&all), "BAD_STORED_ITEM").await;
        let mut beyond = ann.watch("Watch", json!({"resume_token": refusal.info["skip_token"]})).await;
        expect(&mut beyond, &["a: 1 > -", "b: - > 1"]).await;
        expect(&mut other, &["c: - > 1"]).await;
    }
}

#[tokio::test]
async fn the_example_is_watched_from_the_command_line() {
    let dev = Dev::start(&[repository().join("examples/tasks/tasks.proto").to_str().unwrap()]).await;
    let mut command = leadkey();
    command.env("LEADKEY_ADDRESS", dev.listening("grpc")).args(["call", "WatchUrgent", "--changes", "2"]);
    let mut watcher = Process::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()));
    let mut header = BufReader::new(watcher.child.stderr.as_mut().unwrap()).lines();
    assert!(header.next().unwrap().unwrap().starts_with("leadkey-resume-token: "));
    for (urgent, done) in [(false, false), (true, false), (true, true)] {
        let task = json!({"task": {"project": "web", "task_id": "1", "urgent": urgent, "done": done}});
        dev.run(&["call", "PutTask", &task.to_string()]).ok();
    }
    let lines = BufReader::new(watcher.child.stdout.take().unwrap()).lines();
    let changes = Vec::from_iter(lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()));
    let urgent = json!({"project": "web", "taskId": "1", "urgent": true});
    assert_eq!([&changes[0]["after"], &changes[1]["before"], &changes[1]["after"]], [&urgent, &urgent, &Value::Null]);
    assert!(watcher.child.wait().unwrap().success());
    dev.run(&["call", "ListTasks", "--changes", "1"]).failed(&["--changes is for a watch"]);
}

#[tokio::test]
async fn the_commands_of_the_page_run() {
    let dev = Dev::start(&[repository().join("examples/tasks/tasks.proto").to_str().unwrap()]).await;
    let mut shell = crate::docs::shell(&crate::docs::blocks("docs/watch.md", "sh").concat());
    shell.env("LEADKEY_ADDRESS", dev.listening("grpc"));
    assert!(leadkey_tests::run(&mut shell).ok().contains(r#"{"after":{"project":"web""#));
}
