//! What commands read: files, items, models and the console's requests.

use std::fs::File;

use leadkey_tests::{CAPS, Dev, http_client, leadkey_under, run};

use super::*;

const ENDLESS: &str = "/dev/zero";

/// Each of these was read until memory ran out.
#[test]
fn no_file_is_read_without_end() {
    let issuer = |key: &str| setup(Backend::Engine).env(&format!("LEADKEY_AUTH__ISSUERS__0__{key}"), ENDLESS);
    for setup in [
        setup(Backend::Engine).config("auth.secret_file = '/dev/urandom'"),
        setup(Backend::Engine).config("listen.tls = { certificate = '/dev/zero', key = '/dev/zero' }"),
        setup(Backend::Dynoxide).config("fleet = { url = 'redis://127.0.0.1:9', password_file = '/dev/zero' }"),
        issuer("JWKS"),
    ] {
        setup.deploy().run(&["serve"]).failed(&["larger than 16 MB"]);
    }
    let deployment = setup(Backend::Engine).deploy();
    deployment.run(&["audit", "--checkpoint", ENDLESS]).failed(&["larger than 16 MB"]);
    let mut explain = deployment.command(&["explain", "Get", "-"]);
    run(explain.stdin(File::open(ENDLESS).unwrap())).failed(&["larger than 128 MB"]);
    run(leadkey_under(CAPS).args(["import", ENDLESS])).failed(&["larger than 128 MB"]);
    run(leadkey_under(CAPS).args(["check", "--config", ENDLESS])).failed(&["larger than 16 MB"]);

    let config = std::fs::read_to_string(deployment.path("leadkey.toml")).unwrap();
    let padded = |bytes: usize| {
        deployment.write("leadkey.toml", format!("{config}#{}", " ".repeat(bytes - config.len() - 1)));
        deployment.run(&["check"])
    };
    padded(16 * MB).ok();
    padded(16 * MB + 1).failed(&["larger than 16 MB"]);
}

#[test]
fn the_text_of_a_loaded_item_has_64_megabytes() {
    let deployment = setup(Backend::Engine).deploy();
    let load = |bytes: usize| {
        let (start, end) = (r#"{"PK": {"S": "a"}, "SK": {"S": "b"}, "text": {"S": ""#, r#""}}"#);
        let item = format!("{start}{}{end}", "x".repeat(bytes - start.len() - end.len()));
        deployment.run(&["load", "--table", "app", deployment.write("item.json", item).to_str().unwrap()])
    };
    // It is read to its end, and only then found too large for DynamoDB.
    load(64 * MB).failed(&["409600"]);
    load(200 * MB).failed(&["over 64 MB"]);
}

#[test]
fn a_draft_has_200_entities_of_200_fields() {
    let draft = |kinds: usize, attributes: usize| {
        let item = |kind: usize| {
            let name = String::from_iter([kind / 676, kind / 26, kind].map(|it| char::from(b'A' + (it % 26) as u8)));
            let mut item = json!({"PK": {"S": format!("{name}#1")}, "type": {"S": name}});
            (0..attributes).for_each(|at| item[format!("extra{at}")] = json!({"S": "x"}));
            item
        };
        let key = json!({"PartitionKey": {"AttributeName": "PK", "AttributeType": "S"}});
        let table =
            json!({"TableName": "things", "KeyAttributes": key, "TableData": Vec::from_iter((0..kinds).map(item))});
        let model = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&model, json!({"DataModel": [table]}).to_string()).unwrap();
        let draft =
            run(leadkey_under(CAPS).args(["import", "--json"]).arg(model.path())).ok().parse::<Value>().unwrap();
        (draft["entities"].as_array().unwrap().len(), draft["schema"].as_str().unwrap().matches("string extra").count())
    };
    assert_eq!(draft(200, 0).0, 200);
    for kinds in [201, 5000] {
        assert!(draft(kinds, 0).0 < 200);
    }
    assert_eq!(draft(1, 199).1, 199);
    for attributes in [201, 20_000] {
        assert!((199..=200).contains(&draft(1, attributes).1));
    }
}

#[tokio::test]
async fn a_request_in_the_console_has_two_megabytes() {
    let dev = Dev::start(&[]).await;
    let origin = format!("http://{}", dev.listening("admin"));
    let status = async |bytes: usize| {
        let form =
            json!({"method": "shop.v1.Shop/GetProduct", "request": "{}", "caller": {}, "metadata": []}).to_string();
        let post = http_client().post(format!("{origin}/console/api/call")).header("origin", &origin);
        let post = post.header("content-type", "application/json").body(" ".repeat(bytes - form.len()) + &form);
        post.send().await.ok().map(|response| response.status().as_u16())
    };
    assert_eq!(status(2 * MB + 1).await, Some(413));
    // The port may hang up before the rest is sent.
    assert!(matches!(status(100 * MB).await, Some(413) | None));
    assert_eq!(status(2 * MB).await, Some(200));
}
