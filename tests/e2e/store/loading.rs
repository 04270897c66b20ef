//! Loading files of DynamoDB JSON.

use serde_json::json;

use super::scripted::{Answer, Scripted, refusal};
use super::*;

const A: &str = r#"{"pk": {"S": "p"}, "sk": {"S": "a"}, "Item": {"S": "an attribute"}}"#;
const B: &str = r#"{"pk": {"S": "p"}, "sk": {"S": "b"}}"#;

async fn load(store: &dyn Store, folder: &TempDir, contents: impl AsRef<[u8]>) -> leadkey_ops::Result<u64> {
    let path = folder.path().join("items.json");
    std::fs::write(&path, contents).unwrap();
    leadkey_ops::load(&leadkey_ops::Job::new(store), &things(), &path).await.map(|loaded| loaded.items)
}

fn put(item: &str) -> String {
    format!(r#"{{"PutRequest": {{"Item": {item}}}}}"#)
}

on_each_store! {
    async fn of_two_items_with_one_key_the_later_stays(backend) {
        let db = Db::start(backend).await;
        let version = |number: i64| thing(&(number % 410).to_string(), [("version", number.into())]);
        let lines = (0..450).chain([1000, 1410]).map(|number| json!(version(number)).to_string() + "\n");
        assert_eq!(load(&*db, &db.folder, String::from_iter(lines)).await.unwrap(), 452);
        assert_eq!(db.all_pages(partition()).await.len(), 410);
        assert_eq!((db.stored("0").await, db.stored("180").await), (Some(version(410)), Some(version(1410))));
    }
}

#[tokio::test]
async fn every_layout_of_a_file_gives_the_same_items() {
    let db = Db::start(Backend::Dynoxide).await;
    let expected: Vec<Item> = serde_json::from_str(&format!("[{A}, {B}]")).unwrap();
    let (put_a, put_b) = (put(A), put(B));
    let layouts = [
        // Versions 2 and 1 of AWS's CLI, and its SDK for JavaScript.
        format!(r#"{{"Items": [{A}, {B}], "Count": 2, "ScannedCount": 2, "ConsumedCapacity": null}}"#),
        format!(
            r#"{{"ConsumedCapacity": {{"CapacityUnits": 0.5}}, "Count": 2, "Items": [{A}, {B}], "ScannedCount": 2}}"#
        ),
        format!(r#"{{"$metadata": {{"httpStatusCode": 200}}, "Count": 2, "Items": [{A}, {B}]}}"#),
        // Pages, appended to one file and gathered by `jq --slurp`.
        format!(r#"{{"Items": [{A}], "NextToken": "x"}} {{"Items": [], "LastEvaluatedKey": {B}}} {{"Items": [{B}]}}"#),
        format!(r#"[{{"Items": [{A}], "NextToken": "x"}}, {{"Items": [{B}]}}]"#),
        format!(r#"{{"{TABLE}": [{put_a}, {put_b}]}}"#),
        format!(r#"{{"another-name": [{put_a}]}} {{"another-name": [{put_b}]}}"#),
        format!(r#"{{"ReturnConsumedCapacity": "NONE", "RequestItems": {{"{TABLE}": [{put_a}, {put_b}]}}}}"#),
        format!(
            r#"{{"other": [{{"DeleteRequest": {{"Key": {B}}}}}], "{TABLE}": [{put_a}, {put_b}], "last": [{}]}}"#,
            put("{}")
        ),
        format!("[{put_a}, {put_b}]"),
        format!("{A}\n{B}"),
        format!("\u{feff}\r\n{A}\r\n\r\n  {B}\r\n\r\n"),
        format!("[{A},{B}]"),
        format!("\u{feff}{:#}\n", json!(expected)).replace('\n', "\r\n"),
        format!("{{\"Item\":{A}}}\n{{\"Item\":{B}}}\n"),
    ];
    for layout in layouts {
        // As PowerShell's `>` saves it.
        let marked = format!("\u{feff}{}", layout.trim_start_matches('\u{feff}'));
        for bytes in [layout.as_bytes().to_vec(), marked.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
            assert_eq!(load(&*db, &db.folder, bytes).await.unwrap(), 2, "{layout}");
            assert_eq!(db.all_pages(partition()).await, expected, "{layout}");
            for sort in ["a", "b"] {
                db.change(write(sort, Change::Delete)).await.unwrap();
            }
        }
    }
    assert_eq!(load(&*db, &db.folder, "[]").await.unwrap(), 0);
}

#[tokio::test]
async fn items_longer_than_one_read_of_the_file_load_whole() {
    let db = Db::start(Backend::Dynoxide).await;
    let body = Value::S("é\"".repeat(110_000).into());
    let items = ["a", "b", "c"].map(|sort| thing(sort, [("body", body.clone())]));
    let requests = items.each_ref().map(|item| json!({"PutRequest": {"Item": item}}));
    for file in [json!(items), json!({"Count": 3, "Items": items}), json!({"RequestItems": {TABLE: requests}})] {
        assert_eq!(load(&*db, &db.folder, file.to_string()).await.unwrap(), 3);
        assert!(db.all_pages(partition()).await == items);
    }
}

#[tokio::test]
async fn an_item_whose_attributes_are_named_like_an_envelopes_members_is_an_item() {
    let db = Db::start(Backend::Dynoxide).await;
    for name in ["Items", "RequestItems", "PutRequest", "Count"] {
        // The longer one is not all in the first read of the file.
        for length in [1, 300_000] {
            let request: Item = serde_json::from_value(json!({"PutRequest": {"S": "x".repeat(length)}})).unwrap();
            let item = thing("a", [(name, Value::L(vec![Value::M(request)]))]);
            assert_eq!(load(&*db, &db.folder, json!(item).to_string()).await.unwrap(), 1);
            assert!(db.stored("a").await == Some(item), "{name}");
        }
    }
}

#[tokio::test]
async fn a_bad_file_is_named_with_its_line_and_loads_nothing() {
    let db = Db::start(Backend::Dynoxide).await;
    let many = format!("{B}\n").repeat(1000);
    let cases = [
        (format!("{many}{{\"pk\": {{\"S\": \"p\"}}}}"), "items.json:1001: key attribute `sk` is missing"),
        (format!("{A}\r\n\r\n{{\"pk\": \"p\"}}"), "items.json:3: invalid type: string \"p\", expected a typed value"),
        (format!("{A}\n{{\"Item\": {{\"pk\": {{\"N\": \"x\"}}}}}}"), "items.json:2: `x` is not a decimal number"),
        (format!("[\n{A},\n{{\n\"pk\":\n{{\"Q\": 1}}}}]"), "items.json:5: `Q` is not a DynamoDB type"),
        (r#"{"pk": {"N": "a\n\u001b[31m"}}"#.into(), r"items.json:1: `a\n\u{1b}[31m` is not"),
        (format!("[{A}\n{B}]"), "items.json:2: expected `,` or `]`"),
        (format!("[{A},\n{B}"), "items.json:2: expected `]`, but the file ends"),
        (format!("{A}\n{}", &B[..20]), "items.json:2: EOF while parsing"),
        (format!("{{\"Items\": [\n{A},\n{{\"pk\": \"p\"}}]}}"), "items.json:3: invalid type: string \"p\""),
        (format!("{{\"Items\": [{A}],\n\"Count\": 1"), "items.json:2: expected `}`, but the file ends"),
        (format!("{{\"Items\": [{A}], \"More\": {B}}}"), "items.json:1: `More` is no part of a scan's output"),
        (format!("{{\"t\": [{},\n{{\"DeleteRequest\": {{}}}}]}}", put(A)), "items.json:2: this is a DeleteRequest"),
        (format!("{{\"t\": [{}], \"u\": [{}]}}", put(A), put(B)), "requests for both `t` and `u`"),
        ("pk,sk\np,a".into(), "items.json:1: expected an item in DynamoDB JSON"),
    ];
    for (contents, expected) in cases {
        let error = load(&*db, &db.folder, contents).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    for mark in [&b""[..], "\u{feff}".as_bytes()] {
        let latin = [mark, b"{\"pk\": {\"S\": \"caf\xe9\"}, \"sk\": {\"S\": \"a\"}}"].concat();
        assert!(load(&*db, &db.folder, latin).await.unwrap_err().to_string().contains("UTF-8"));
    }
    assert_eq!(db.all_pages(partition()).await, []);
}

#[tokio::test]
async fn unprocessed_and_throttled_items_are_sent_again() {
    let left = json!({TABLE: [{"PutRequest": {"Item": thing("b", [])}}]});
    let endpoint = Scripted::answering([
        Answer::Json(200, json!({"UnprocessedItems": left})),
        refusal("ThrottlingException", json!({})),
        Answer::HangUp,
        Answer::Json(200, json!({})),
    ]);
    assert_eq!(load(&endpoint.store, &TempDir::new().unwrap(), format!("{A}{B}")).await.unwrap(), 2);
    let resent = Vec::from_iter(endpoint.requests().into_iter().skip(1).map(|(_, body)| body["RequestItems"].clone()));
    assert_eq!(resent, [left.clone(), left.clone(), left]);
}
