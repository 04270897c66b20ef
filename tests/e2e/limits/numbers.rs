//! A number that would take gigabytes to spell out is refused wherever it can be written.

use leadkey_tests::{CAPS, Issuer, leadkey_under, repository, run};

use super::*;

const HUGE: [&str; 3] = ["1e999999999", "-1e-999999999", "1e99999999999999999999999999"];

#[tokio::test]
async fn a_call_refuses_it() {
    let stored = |id: &str| json!({"PK": {"S": "acme#s"}, "SK": {"S": format!("B#{id}")}, "count": {"S": id}});
    let sidecar = setup(Backend::Engine).seed("app", HUGE.map(stored).into()).start().await;
    let ann = sidecar.user("acme", "ann");
    for fits in ["9.9999999999999999999999999999999999999e125", "1e-130"] {
        ann.call("Put", a_box(json!({"price": fits}))).await.ok();
    }
    let (digits, zeros) = ("7".repeat(4_000_000), format!("1{}", "0".repeat(4_000_000)));
    for huge in HUGE.into_iter().chain(["1e126", "1e-131", &digits[..39], &digits, &zeros]) {
        ann.call("Put", a_box(json!({"price": huge}))).await.refused("BAD_REQUEST").saying("price");
        ann.call("GetByNumber", json!({"number": huge})).await.refused("BAD_REQUEST").saying("number");
        ann.call("FindDear", json!({"shelf": "s", "least": huge})).await.refused("BAD_REQUEST").saying("least");
    }
    for huge in HUGE {
        ann.call("Get", a_box(json!({"id": huge}))).await.refused("BAD_STORED_ITEM").saying("count");
        ann.with("cache-control", &format!("max-age={huge}"))
            .call("Get", a_box(json!({})))
            .await
            .refused("BAD_REQUEST");
        let (issuer, audience) = (Issuer::URL, Issuer::AUDIENCE);
        let claims = format!(r#"{{"iss": "{issuer}", "aud": "{audience}", "tenant_id": "acme", "exp": {huge}}}"#);
        sidecar.bearer(&sidecar.issuer.sign_text(&claims)).call("Get", a_box(json!({}))).await.refused("BAD_TOKEN");
    }
}

#[test]
fn files_settings_and_arguments_refuse_it() {
    let huge = HUGE[0];
    let deployment = setup(Backend::Engine).deploy();
    let items = format!(r#"[{{"PK": {{"S": "a"}}, "SK": {{"S": "b"}}, "n": {{"N": "{huge}"}}}}]"#);
    let items = deployment.write("items.json", items).display().to_string();
    deployment.run(&["load", "--table", "app", &items]).failed(&["outside the range"]);
    deployment.run(&["load", "--table", "app", "--write-units-per-second", huge, &items]).failed(&[huge]);

    let schema = SCHEMA.replace("price > :least", &format!("price BETWEEN :least AND {huge}"));
    Setup::new(Backend::Engine).schema(&schema).capped().write().run(&["check"]).failed(&["outside the range"]);

    for (key, value) in
        [("BUDGET__TENANT__BURST_SECONDS", huge), ("SHUTDOWN__TIMEOUT", "1e999999999s"), ("CACHE__MAX_MB", huge)]
    {
        setup(Backend::Engine).env(&format!("LEADKEY_{key}"), value).write().run(&["check"]).failed(&[key]);
    }
    let config = std::fs::read_to_string(deployment.path("leadkey.toml")).unwrap();
    deployment.write("leadkey.toml", format!("{config}\n[budget.total]\nread_units_per_second = {huge}"));
    deployment.run(&["check"]).failed(&["overflowed"]);

    for traffic in
        [format!("[methods]\nGetProduct.per_second = {huge}"), format!("[entities]\nProduct.size = '{huge} KB'")]
    {
        let mut cost = leadkey_under(CAPS);
        cost.arg("cost").arg(deployment.write("traffic.toml", traffic));
        run(cost.arg(repository().join("examples/shop/shop/v1/shop.proto"))).failed(&["traffic.toml:2"]);
    }
}

#[test]
fn a_duration_in_the_settings_may_be_a_century() {
    let check = |history: &str| {
        setup(Backend::Engine).config(&format!("backend.history = '{history}'")).write().run(&["check"])
    };
    check("100y").ok();
    for history in ["101y", "500000000000y"] {
        check(history).failed(&["longer than 100 years"]);
    }
}
