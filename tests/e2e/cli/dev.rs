use std::fs;
use std::process::Command;

use leadkey_tests::{Dev, Signal, http_client, leadkey, run};
use serde_json::Value;

use crate::shop::SCHEMA;

const CREATE: [&str; 3] = ["call", "CreateProduct", r#"{"product": {"sku": "A1", "name": "Anvil"}}"#];
const GET: [&str; 3] = ["call", "shop.v1.Shop/GetProduct", r#"{"sku": "A1"}"#];

#[tokio::test]
async fn the_printed_calls_show_what_they_promise_when_pasted_into_a_shell() {
    let dev = Dev::start(&[]).await;
    let printed = dev.printed();
    let elsewhere = tempfile::tempdir().unwrap();
    let pasted = printed.lines().filter(|line| line.contains(" call ")).map(|line| {
        let output = run(Command::new("sh").current_dir(&elsewhere).args(["-c", line]));
        (output.code.unwrap(), output.stderr + &output.stdout)
    });
    let expected: [(_, &[_]); 7] = [
        (0, &["leadkey-cache: miss", "Anvil"]),
        (0, &["leadkey-cache: hit", "leadkey-read-units: 0\n", "Anvil"]),
        (1, &["NOT_FOUND"]),
        (0, &["Hammock"]),
        (1, &["ABORTED", r#""reason":"STALE_ETAG""#]),
        (0, &["leadkey-write-units: 1\n", "T1"]),
        (1, &["RESOURCE_EXHAUSTED", "OVER_BUDGET", "QuotaFailure", "RetryInfo"]),
    ];
    let pasted = Vec::from_iter(pasted);
    assert_eq!(pasted.len(), expected.len(), "{printed}");
    for ((code, text), (expected_code, phrases)) in pasted.iter().zip(expected) {
        assert!(*code == expected_code && phrases.iter().all(|phrase| text.contains(phrase)), "{phrases:?}: {text}");
    }
}

#[tokio::test]
async fn token_and_call_need_no_set_up_and_name_each_mistake() {
    let (dev, other) = (Dev::start(&[]).await, Dev::start(&[]).await);
    let token = dev.run(&["token", "--tenant", "globex", "--subject", "ann", "--scope", ""]).ok();
    let as_ann = |dev: &Dev, method, request| dev.run(&["call", method, request, "--token", &token]);
    assert_eq!(as_ann(&dev, "GetProduct", r#"{"sku": "G1"}"#).ok().parse::<Value>().unwrap()["stock"], "39");
    as_ann(&dev, "ListOrders", r#"{"customer_id": "ann"}"#).ok();
    as_ann(&dev, "Restock", r#"{"sku": "G1", "quantity": 1}"#).failed(&["NOT_ALLOWED", "catalog.write"]);
    as_ann(&other, "GetProduct", r#"{"sku": "G1"}"#).failed(&["BAD_TOKEN"]);
    dev.run(&["call", "ListOrders", r#"{"customerId": "bob"}"#, "--claim", "sub=bob"]).ok();
    let uncached = dev.run(&["call", "GetProduct", r#"{"sku": "A1"}"#, "-H", "Cache-Control: no-cache"]);
    assert!(uncached.stderr.contains("leadkey-cache: bypass"), "{uncached:?}");

    dev.run(&["call", "GetProdcut"]).failed(&["did you mean `GetProduct`"]);
    dev.run(&["call", "GetProduct", r#"{"skew": 1}"#]).failed(&["GetProductRequest", "skew"]);
    dev.run(&["call", "GetProduct", "{"]).failed(&["GetProductRequest", "line 1"]);
    dev.run(&["token", "--tenant", "a#b"]).failed(&["tenant"]);
    dev.run(&["token", "--address", "unix:absent.sock"]).failed(&["absent.sock", "Is `leadkey dev` running"]);
}

#[tokio::test]
async fn a_saved_schema_is_reloaded_and_a_broken_one_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (file, data) = (folder.path().join("mine.proto"), folder.path().join("data"));
    fs::write(&file, SCHEMA).unwrap();
    let arguments = [file.to_str().unwrap(), "--data", data.to_str().unwrap()];
    let mut dev = Dev::start(&arguments).await;
    dev.run(&CREATE).ok();

    fs::write(&file, SCHEMA.replace("{sku}", "{skew}")).unwrap();
    dev.wait_for("skew").await;
    assert!(dev.printed().contains("the old schema still serves") && dev.printed().contains("mine.proto:"));
    dev.run(&GET).ok();

    fs::write(&file, SCHEMA.replace("rpc GetProduct", "rpc FindProduct")).unwrap();
    dev.wait_for("reloaded").await;
    dev.run(&GET).failed(&["no method"]);
    dev.process.signal(Signal::INT);
    assert!(dev.process.wait().success());
    assert!(Dev::start(&arguments).await.run(&["call", "FindProduct", GET[2]]).ok().contains("Anvil"));
}

#[tokio::test]
async fn added_and_changed_indexes_are_filled_and_a_changed_key_is_pointed_out() {
    let schema = |indexes: &[&str]| {
        let each = |text: &str| String::from_iter(indexes.iter().map(|name| text.replace("NAME", name)));
        let declared = each(r#"index: { name: "NAME" partition_key: "NAME" }"#);
        let keys = each(r#"index: { name: "NAME" partition: "T#{$tenant}#{finder}" }"#);
        let queries = each(
            r#"rpc NAME(Finder) returns (Thing) { option (leadkey.v1.pattern) = { query: { entity: "Thing" index: "NAME" } }; }"#,
        );
        format!(
            r#"syntax = "proto3"; import "leadkey/v1/options.proto";
            option (leadkey.v1.table) = {{ name: "lost" partition_key: "PK" {declared} }};
            message Thing {{
              option (leadkey.v1.entity) = {{ key: {{ partition: "T#{{$tenant}}#THING#{{id}}" }} {keys} }};
              string id = 1; string finder = 2;
            }}
            message Finder {{ string finder = 1; }}
            service Lost {{
              rpc Add(Thing) returns (Thing) {{ option (leadkey.v1.pattern) = {{ create: {{ entity: "Thing" }} }}; }}
              {queries}
            }}"#
        )
    };
    let folder = tempfile::tempdir().unwrap();
    let (file, data) = (folder.path().join("lost.proto"), folder.path().join("data"));
    let arguments = [file.to_str().unwrap(), "--data", data.to_str().unwrap()];
    fs::write(&file, schema(&[])).unwrap();
    let mut dev = Dev::start(&arguments).await;
    dev.run(&["call", "Add", r#"{"id": "hat", "finder": "amy"}"#]).ok();
    fs::write(&file, schema(&["First"])).unwrap();
    dev.wait_for("reloaded").await;
    assert!(dev.run(&["call", "First", r#"{"finder": "amy"}"#]).ok().contains("hat"));

    dev.process.signal(Signal::INT);
    dev.process.wait();
    fs::write(&file, schema(&["First", "Second"])).unwrap();
    let mut dev = Dev::start(&arguments).await;
    assert!(dev.run(&["call", "Second", r#"{"finder": "amy"}"#]).ok().contains("hat"));
    fs::write(&file, schema(&["First", "Second"]).replace("#{finder}", "#BY#{finder}")).unwrap();
    dev.wait_for("reloaded").await;
    assert!(dev.run(&["call", "Second", r#"{"finder": "amy"}"#]).ok().contains("hat"));
    fs::write(&file, schema(&["First", "Second"]).replace("#THING#", "#ITEM#")).unwrap();
    dev.wait_for("can no longer be found").await;
    assert!(dev.printed().contains("would not be safe to roll out"));

    let items = folder.path().join("items.json");
    fs::write(&items, r#"{"PK": {"S": "T#acme#ITEM#map"}, "finder": {"S": "bo"}}"#).unwrap();
    let dev = Dev::start(&[arguments[0], "--load", &format!("lost={}", items.display())]).await;
    assert!(dev.run(&["call", "First", r#"{"finder": "bo"}"#]).ok().contains("map"));
}

#[tokio::test]
async fn items_can_be_loaded_at_the_start() {
    let items = tempfile::NamedTempFile::new().unwrap();
    let item = r#"{"PK": {"S": "T#acme#PRODUCT#Z9"}, "SK": {"S": "PRODUCT"}, "entityType": {"S": "Product"}, "name": {"S": "Zither"}}"#;
    fs::write(&items, item).unwrap();
    let dev = Dev::start(&["--load", &format!("shop={}", items.path().display())]).await;
    assert!(dev.run(&["call", "GetProduct", r#"{"sku": "Z9"}"#]).ok().contains("Zither"));
}

#[tokio::test]
async fn it_listens_on_loopback_and_answers_to_no_other_name() {
    for option in ["--listen", "--admin"] {
        run(leadkey().args(["dev", option, "0.0.0.0:0"])).failed(&["only on loopback"]);
    }
    let dev = Dev::start(&[]).await;
    run(leadkey().args(["dev", "--listen", &dev.listening("grpc")])).failed(&["in use", "--listen chooses another"]);
    for (host, http_status, grpc_status) in [("localhost:1", 200, "3"), ("localhost.example.com", 403, "7")] {
        let probe = http_client().get(format!("http://{}/metrics", dev.listening("admin"))).header("host", host);
        assert_eq!(probe.send().await.unwrap().status(), http_status);

        let socket = tokio::net::TcpStream::connect(dev.listening("grpc")).await.unwrap();
        let (mut client, connection) = h2::client::handshake(socket).await.unwrap();
        tokio::spawn(connection);
        let empty = http::Request::post(format!("http://{host}/leadkey.dev.Tokens/Sign")).body(()).unwrap();
        assert_eq!(client.send_request(empty, true).unwrap().0.await.unwrap().headers()["grpc-status"], grpc_status);
    }
}
