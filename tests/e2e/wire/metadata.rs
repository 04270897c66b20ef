use bytes::Bytes;
use leadkey_tests::{Backend, Setup, Sidecar};
use serde_json::json;
use tonic::Code;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::shop::{create, get};

#[tokio::test]
async fn repeated_or_non_ascii_metadata_is_refused_by_name() {
    let shop = Setup::shop(Backend::Engine).start().await;
    let ann = shop.user("acme", "ann");
    for name in ["authorization", "leadkey-tenant", "cache-control", "idempotency-key", "leadkey-session"] {
        let twice = create(&ann.with(name, "a").with(name, "b"), "A1", 1).await;
        assert_eq!(twice.refused("BAD_REQUEST").saying("more than once").info["field"], name);
        get(&shop.anonymous().with(name, "é"), "A1").await.refused("BAD_REQUEST").saying(name).saying("ASCII");
    }
    get(&ann.with("grpc-timeout", "soon"), "A1").await.refused("BAD_REQUEST").saying("grpc-timeout");
    get(&ann.with("x-other", "é").with("x-other", "b").with("grpc-timeout", "99999999H"), "A1")
        .await
        .refused("NOT_FOUND");
}

#[tokio::test]
async fn an_unknown_method_is_unimplemented() {
    let shop = Setup::shop(Backend::Engine).start().await;
    let status = shop.client().call("/shop.v1.Shop/Nothing", Bytes::new(), &[]).await.unwrap().result.unwrap_err();
    assert_eq!((status.code(), status.message()), (Code::Unimplemented, "there is no method `/shop.v1.Shop/Nothing`"));
    let refused = shop.client().dev_token(&Default::default()).await.unwrap_err();
    assert_eq!(refused.to_string(), "only `leadkey dev` signs tokens");
}

/// The status that these bytes get as the whole body of a request.
async fn status_of(shop: &Sidecar, encoding: &str, body: &'static [u8]) -> tonic::Status {
    let socket = tokio::net::TcpStream::connect(shop.listening("grpc")).await.unwrap();
    let (mut client, connection) = h2::client::handshake(socket).await.unwrap();
    tokio::spawn(connection);
    let request = http::Request::post("http://localhost/shop.v1.Shop/GetProduct").header("grpc-encoding", encoding);
    let (response, mut stream) = client.send_request(request.body(()).unwrap(), false).unwrap();
    stream.send_data(Bytes::from_static(body), true).unwrap();
    tonic::Status::from_header_map(response.await.unwrap().headers()).unwrap()
}

#[tokio::test]
async fn bad_framing_is_refused_with_its_cause() {
    let shop = Setup::shop(Backend::Engine).start().await;
    for (encoding, body, cause) in [
        ("identity", &b""[..], "exactly one message"),
        ("identity", b"\0\0\0\0\0\0\0\0\0\0", "exactly one message"),
        ("identity", b"\0\0\0\0\x09cut", "not a gRPC message"),
        ("identity", b"{\"sku\": \"A1\"}", "not a gRPC message"),
        ("identity", b"\0\xff\xff\xff\xff", "4194304 bytes"),
        ("gzip", b"\x01\0\0\0\x01x", "compression"),
    ] {
        let status = status_of(&shop, encoding, body).await;
        assert!(status.code() == Code::InvalidArgument && status.message().contains(cause), "{body:?}: {status:?}");
    }
}

#[tokio::test]
async fn health_knows_the_schemas_services_and_announces_the_drain() {
    let mut shop = Setup::shop(Backend::Engine).start().await;
    let mut health = HealthClient::new(shop.client().channel());
    let of = |service: &str| HealthCheckRequest { service: service.into() };
    for service in ["", "shop.v1.Shop"] {
        assert_eq!(health.check(of(service)).await.unwrap().get_ref().status(), ServingStatus::Serving);
    }
    assert_eq!(health.check(of("shop.v1.Other")).await.unwrap_err().code(), Code::NotFound);
    let mut changes = health.watch(of("")).await.unwrap().into_inner();
    assert_eq!(changes.message().await.unwrap().unwrap().status(), ServingStatus::Serving);
    shop.stop().await;
    assert_eq!(changes.message().await.unwrap().unwrap().status(), ServingStatus::NotServing);
}

#[tokio::test]
async fn reflection_keeps_custom_options_and_can_be_turned_off() {
    let mut shop = Setup::shop(Backend::Engine).start().await;
    assert_eq!(shop.scopes(), ["catalog.write", "orders.manage"]);
    let pattern = json!(shop.anonymous().method("GetProduct").options());
    assert_eq!(pattern["[leadkey.v1.pattern]"]["cache"]["maxAge"], "30s");

    shop.reconfigure("listen.reflection = false");
    shop.restart().await;
    assert!(shop.client().methods().await.is_err());
    get(&shop.user("acme", "ann"), "A1").await.refused("NOT_FOUND");
}
