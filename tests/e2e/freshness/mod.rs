//! How old an answer can be, on one sidecar and across several.

mod checker;
mod history;
mod linked;
mod races;

use leadkey_tests::{Backend, Caller, Reply, Setup};
use serde_json::json;

const JOURNAL: &str = include_str!("journal.proto");

fn journal() -> Setup {
    Setup::new(Backend::Proxied).schema(JOURNAL)
}

async fn append(caller: &Caller, book: &str, mark: &str) -> Reply {
    caller.call("Append", json!({"book": book, "page": "1", "added": [mark]})).await
}

async fn read(caller: &Caller, method: &str, book: &str) -> Reply {
    caller.call(method, if method == "List" { json!({"book": book}) } else { json!({"book": book, "page": "1"}) }).await
}

/// What a read of any method showed. A page that is not there has no marks.
#[track_caller]
fn marks(reply: &Reply) -> Vec<String> {
    if reply.outcome() == "NOT_FOUND" {
        return Vec::new();
    }
    let response = reply.ok();
    let page = response.pointer("/pages/0").unwrap_or(&response);
    page["marks"].as_array().into_iter().flatten().map(|mark| mark.as_str().unwrap().into()).collect()
}
