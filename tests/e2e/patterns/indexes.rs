//! Each kind of index, and keeping its keys in step with the fields.

use leadkey_tests::{Backend, Caller, Fault, Gate, on_each_backend};
use serde_json::{Value, json};

use super::{assert_blames, assert_has, call_each, column, listed, serve, stored, winners};

const FIRST: &str = "T#acme#TASK#1";

/// A request for a task of the project `p`.
fn task(id: &str, mut fields: Value) -> Value {
    (fields["project"], fields["id"]) = ("p".into(), id.into());
    json!({"task": fields})
}

async fn open_tasks(caller: &Caller, owner: &str) -> Vec<String> {
    listed(caller, "ListOpen", json!({"owner": owner, "page_size": 1}), "id").await
}

on_each_backend! {
    async fn an_item_enters_and_leaves_a_sparse_index_with_both_keys_at_once(backend) {
        let (mut sidecar, ann) = serve(backend, "indexes").await;
        let outside = json!({"GSI1PK": null, "GSI1SK": null});
        ann.call("CreateTask", task("1", json!({"state": "OPEN"}))).await.ok();
        assert_has(&stored(&mut sidecar, FIRST).await, outside.clone());

        ann.call("UpdateTask", task("1", json!({"owner": "ann"}))).await.ok();
        assert_eq!(open_tasks(&ann, "ann").await, ["1"]);
        ann.call("Close", json!({"project": "p", "id": "1"})).await.ok();
        ann.call("UpdateTask", task("1", json!({"due": 3}))).await.ok();
        assert_has(&stored(&mut sidecar, FIRST).await, outside.clone());

        ann.call("UpdateTask", task("1", json!({"state": "OPEN"}))).await.ok();
        assert_eq!(open_tasks(&ann, "ann").await, ["1"]);
        ann.call("UpdateTask", json!({"task": {"project": "p", "id": "1"}, "update_mask": "owner"})).await.ok();
        assert_has(&stored(&mut sidecar, FIRST).await, outside);
    }

    async fn changing_one_field_of_an_index_key_rewrites_it_from_the_stored_others(backend) {
        let (_sidecar, ann) = serve(backend, "indexes").await;
        let open = |id, due| task(id, json!({"owner": "ann", "state": "OPEN", "due": due}));
        call_each(&ann, "CreateTask", json!([open("1", 0), open("2", 1), open("3", 9)])).await;
        ann.call("UpdateTask", task("3", json!({"due": -1}))).await.ok();
        assert_eq!(open_tasks(&ann, "ann").await, ["3", "1", "2"]);
        call_each(&ann, "Postpone", json!([{"project": "p", "id": "1"}, {"project": "p", "id": "1"}])).await;
        assert_eq!(open_tasks(&ann, "ann").await, ["3", "2", "1"]);
        ann.call("UpdateTask", task("2", json!({"owner": "bob"}))).await.ok();
        ann.call("PutTask", task("3", json!({"title": "no longer owned"}))).await.ok();
        assert_eq!([open_tasks(&ann, "ann").await, open_tasks(&ann, "bob").await], [["1"], ["2"]]);
    }

    async fn racing_updates_leave_the_index_key_true_to_the_fields(backend) {
        let (mut sidecar, ann) = serve(backend, "indexes").await;
        ann.call("CreateTask", task("1", json!({"owner": "ann", "state": "OPEN"}))).await.ok();
        let calls = (0..6).map(|_| ann.call("Postpone", json!({"project": "p", "id": "1"})));
        let due = winners(calls, &["CONFLICT"]).await;
        let expected = json!({"due": {"N": due.to_string()}, "GSI1SK": {"S": format!("TASK#{due:020}#1")}});
        assert!(due > 0);
        assert_has(&stored(&mut sidecar, FIRST).await, expected);
    }

    async fn a_value_that_lives_only_in_an_index_key_is_kept_or_the_write_is_refused(backend) {
        let (_sidecar, ann) = serve(backend, "indexes").await;
        let mut line = json!({"id": "1", "customer": "ann", "day": {"year": 2030, "month": 1, "day": 2}});
        assert_blames(&ann.call("PutLine", json!({"id": "1", "customer": "ann"})).await, "customer");
        ann.call("PutLine", line.clone()).await.ok();
        for field in ["note", "customer"] {
            line[field] = "new".into();
            assert_eq!(ann.call("UpdateLine", json!({"line": {"id": "1", field: "new"}})).await.ok(), line);
        }
        assert_blames(&ann.call("UpdateLine", json!({"line": {"id": "1"}, "update_mask": "customer"})).await, "day");
        let cleared = ann.call("UpdateLine", json!({"line": {"id": "1"}, "update_mask": "customer,day"})).await;
        assert_eq!(cleared.ok(), json!({"id": "1", "note": "new"}));
    }

    async fn a_local_index_is_read_consistently_and_holds_zero_but_not_an_unset_field(backend) {
        let (_sidecar, ann) = serve(backend, "indexes").await;
        let priorities = [("1", json!(0)), ("2", json!(10)), ("3", json!(null)), ("4", json!(2))];
        call_each(&ann, "CreateTask", json!(priorities.map(|(id, priority)| task(id, json!({"priority": priority})))))
            .await;
        assert_eq!(
            listed(&ann, "ListByPriority", json!({"project": "p", "page_size": 1}), "id").await,
            ["2", "4", "1"]
        );
        assert_eq!(listed(&ann, "ListByPriority", json!({"project": "p", "least": 2}), "id").await, ["2", "4"]);
    }

    async fn an_overloaded_index_serves_its_entities_together_or_apart(backend) {
        let (_sidecar, ann) = serve(backend, "indexes").await;
        ann.call("CreateTask", task("1", json!({"owner": "ann", "state": "OPEN"}))).await.ok();
        call_each(&ann, "PutMemo", json!([{"id": "a", "owner": "ann", "urgent": true}, {"id": "b", "owner": "ann"}]))
            .await;
        let inbox = ann.call("ListInbox", json!({"owner": "ann"})).await.ok();
        assert_eq!(column(inbox["memos"].as_array().unwrap(), "id"), ["b", "a"]);
        assert_eq!(column(inbox["tasks"].as_array().unwrap(), "id"), ["1"]);
        assert_eq!(open_tasks(&ann, "ann").await, ["1"]);
    }

    async fn inverted_and_partial_indexes_return_whole_items(backend) {
        let (_sidecar, ann) = serve(backend, "indexes").await;
        let mut tasks = Vec::new();
        for project in ["p", "q"] {
            let task = json!({"task": {"project": project, "id": "1", "label": "bug", "title": "t", "owner": "ann"}});
            tasks.push(ann.call("CreateTask", task).await.ok());
        }
        assert_eq!(ann.pages("ListById", json!({"id": "1", "page_size": 1}), "items").await.concat(), tasks);
        let mut labelled = ann.pages("ListByLabel", json!({"label": "bug", "page_size": 1}), "items").await.concat();
        labelled.sort_by_key(|task| task["project"].to_string());
        assert_eq!(labelled, tasks);
    }

    async fn a_multi_attribute_index_serves_a_range_on_each_sort_attribute(backend) {
        let (mut sidecar, ann) = serve(backend, "indexes").await;
        let papers = [("1", 999, "b"), ("2", 2020, "ab"), ("3", 2020, "b"), ("4", 2020, "aa"), ("5", 2021, "")];
        let papers = papers.map(|(id, year, title)| json!({"id": id, "area": "db", "year": year, "title": title}));
        call_each(&ann, "PutPaper", json!(papers)).await;
        sidecar.user("globex", "bob").call("PutPaper", papers[0].clone()).await.ok();
        assert_eq!(listed(&ann, "ListPapers", json!({"area": "db", "page_size": 1}), "id").await, ["1", "4", "2", "3"]);
        assert_eq!(listed(&ann, "ListPapers", json!({"area": "db", "from": 1000}), "id").await, ["4", "2", "3"]);
        let request = json!({"area": "db", "year": 2020, "prefix": "a"});
        assert_eq!(listed(&ann, "ListPapersOfYear", request, "id").await, ["4", "2"]);

        // Outside the index, it loses the attribute that serves only the index, and keeps its own fields.
        let untitled = sidecar.items("app").await.into_iter().find(|item| item["id"]["S"] == "5").unwrap();
        assert_has(&untitled, json!({"team": null, "area": {"S": "db"}, "year": {"N": "2021"}}));
    }
}

#[tokio::test]
async fn an_index_key_follows_a_direct_write_that_lands_between_the_read_and_the_write() {
    let (mut sidecar, ann) = serve(Backend::Proxied, "indexes").await;
    ann.call("CreateTask", task("1", json!({"owner": "ann", "state": "DONE"}))).await.ok();
    let (mut moved, gate) = (stored(&mut sidecar, FIRST).await, Gate::closed());
    moved["owner"] = json!({"S": "bob"});
    sidecar.proxy().next(1, "write", Fault::HoldRequest(gate.clone()));
    let direct_write = async {
        gate.reached().await;
        sidecar.put_items("app", json!([moved])).await;
        gate.open().await;
    };
    tokio::join!(ann.call("UpdateTask", task("1", json!({"state": "OPEN"}))), direct_write).0.ok();
    assert!(sidecar.proxy().requests("GetItem").iter().all(|read| !read.is_eventually_consistent()));
    assert_eq!(open_tasks(&ann, "bob").await, ["1"]);
    assert_eq!(open_tasks(&ann, "ann").await, [""; 0]);
}

#[tokio::test]
async fn fetching_what_an_index_does_not_project_is_billed() {
    let (_sidecar, ann) = serve(Backend::Engine, "indexes").await;
    ann.call("CreateTask", task("1", json!({"owner": "o".repeat(40_000)}))).await.ok();
    assert_eq!(ann.call("ListById", json!({"id": "1"})).await.read_units(), 0.5 + 5.0);
}
