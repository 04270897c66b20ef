//! Clients that share no code with Leadkey.

use std::process::Command;

use leadkey_tests::{Backend, Setup, leadkey, python, repository, run};
use serde_json::{Value, json};

#[tokio::test]
#[ignore = "needs grpcio and grpcio-tools"]
async fn stock_python_stubs_call_the_shop_over_tcp_and_a_unix_socket() {
    let stubs = tempfile::tempdir().unwrap();
    let example = repository().join("examples/shop");
    run(leadkey().args(["proto", "export"]).arg(stubs.path())).ok();
    let mut protoc = Command::new(python());
    protoc.current_dir(&stubs).args(["-m", "grpc_tools.protoc", "--python_out=.", "--grpc_python_out=.", "-I.", "-I"]);
    run(protoc.arg(&example).args(["shop/v1/shop.proto", "leadkey/v1/options.proto"])).ok();

    for address in ["127.0.0.1:0", "unix:grpc.sock"] {
        let shop = Setup::shop(Backend::Engine).config(&format!("listen.grpc = '{address}'")).start().await;
        let token = shop.issuer.sign(json!({"tenant_id": "acme", "sub": "dev", "scope": "catalog.write"}));
        let mut client = Command::new(python());
        client.arg(example.join("client.py")).arg(shop.listening("grpc"));
        let printed = run(client.env("PYTHONPATH", stubs.path()).env("LEADKEY_TOKEN", token)).ok();
        let expected = "stock 2, cache miss\nstock 2, cache hit\nthe repeat returns the same order: True\n\
                        refused: FAILED_PRECONDITION OUT_OF_STOCK\nstock 0, cache miss\n";
        assert_eq!(printed, expected);
    }
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn grpcurl_lists_describes_and_calls_by_reflection() {
    let shop = Setup::shop(Backend::Engine).start().await;
    let token = shop.issuer.sign(json!({"tenant_id": "acme", "scope": "catalog.write"}));
    let grpcurl = |request: &str, what: &[&str]| {
        let mut command = Command::new("grpcurl");
        command.args(["-plaintext", "-H", &format!("authorization: Bearer {token}"), "-d", request]);
        run(command.arg(shop.listening("grpc")).args(what))
    };
    assert!(grpcurl("", &["list"]).ok().lines().any(|service| service == "shop.v1.Shop"));
    assert!(grpcurl("", &["describe", "shop.v1.Shop.GetProduct"]).ok().contains(r#"max_age: "30s""#));
    assert!(grpcurl("", &["grpc.health.v1.Health/Check"]).ok().contains("SERVING"));
    let older = grpcurl(r#"{"list_services": ""}"#, &["grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"]);
    assert!(older.ok().contains("shop.v1.Shop"));

    let create = || grpcurl(r#"{"product": {"sku": "A1", "price": "9.99"}}"#, &["shop.v1.Shop/CreateProduct"]);
    assert_eq!(create().ok().parse::<Value>().unwrap()["price"], "9.99");
    let refusal = create().stderr;
    assert!(refusal.contains("AlreadyExists") && refusal.contains(r#""reason": "ALREADY_EXISTS""#), "{refusal}");
}
