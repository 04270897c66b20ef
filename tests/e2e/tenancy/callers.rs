use std::sync::{Arc, Mutex};

use leadkey_tests::{Background, Issuer, Sidecar, eventually};

use super::*;

/// The `event`, `subject`, `tenant` and `outcome` of each audit line, once there are `count`.
async fn audited(sidecar: &Sidecar, count: usize) -> Vec<String> {
    let line =
        |entry: &Value| ["event", "subject", "tenant", "outcome"].map(|it| entry[it].as_str().unwrap_or("-")).join(" ");
    let lines = async || Some(sidecar.logged("audit")).filter(|lines| lines.len() >= count);
    eventually("the audit log", lines).await.iter().map(line).collect()
}

/// The office with one more issuer, `other`, which has these further settings.
pub fn with_second_issuer(settings: &str) -> Arc<leadkey_tests::Deployment> {
    let deployment = office(Backend::Engine).deploy();
    let config = std::fs::read_to_string(deployment.path("leadkey.toml")).unwrap();
    deployment
        .write("leadkey.toml", config.replace("tenant_claim =", "tenants = ['*']\nscopes = ['*']\ntenant_claim ="));
    deployment
        .reconfigure(&format!("[[auth.issuers]]\nissuer = 'other'\naudience = '{}'\n{settings}", Issuer::AUDIENCE));
    deployment
}

#[tokio::test]
async fn acting_for_a_tenant_crossing_tenants_and_refusals_are_audited_and_ordinary_calls_are_not() {
    let office = office(Backend::Engine).start().await;
    hire(&office.user("acme", "ann"), "a").await;
    let staff = office.caller(json!({"sub": "sam", "scope": "leadkey.act_as census"}));
    staff.with("leadkey-tenant", "acme").call("GetPerson", id("a")).await.ok();
    staff.with("leadkey-tenant", "globex").call("GetPerson", id("a")).await.refused("NOT_FOUND");
    staff.call("ScanEveryone", json!({})).await.ok();
    staff.call("GetPerson", id("a")).await.refused("NOT_ALLOWED").saying("tenant");
    office.user("globex", "bob").with("leadkey-tenant", "acme").call("GetPerson", id("a")).await.refused("NOT_ALLOWED");
    office.bearer("forged").call("GetPerson", id("a")).await.refused("BAD_TOKEN");
    let expected = [
        "act_as sam acme OK",
        "act_as sam globex NOT_FOUND",
        "cross_tenant sam - OK",
        "refused sam - NOT_ALLOWED",
        "refused - - NOT_ALLOWED",
        "refused - - BAD_TOKEN",
    ];
    assert_eq!(audited(&office, expected.len()).await, expected);
    assert!(office.logged("audit")[4]["detail"].as_str().unwrap().contains(r#""bob" may not act for "acme""#));
}

#[tokio::test]
async fn a_job_has_the_scopes_that_the_configuration_grants_its_service_account() {
    let (cluster, account) = (Issuer::random(), "system:serviceaccount:jobs:census");
    let deployment = with_second_issuer(&format!(
        "jwks = 'cluster.json'\nworkloads = [{{ subject = '{account}', scopes = ['census'] }}]"
    ));
    deployment.write("cluster.json", cluster.jwks());
    let office = Sidecar::start(deployment).await;
    hire(&office.user("acme", "ann"), "a").await;
    let job = office.bearer(&cluster.sign(json!({"iss": "other", "sub": account, "tenant_id": "acme"})));
    assert_eq!(ids(&job.call("ScanEveryone", json!({})).await.ok()["people"]), ["a"]);
    job.call("GetCountry", id("NO")).await.refused("NOT_FOUND");
    job.call("GetPerson", id("a")).await.refused("NOT_ALLOWED");
    job.with("leadkey-tenant", "acme").call("GetPerson", id("a")).await.refused("NOT_ALLOWED");
}

#[tokio::test]
async fn an_issuer_that_is_held_to_some_tenants_reaches_nothing_that_spans_all() {
    let partner = Issuer::random();
    for (tenants, outcome, status) in [("p_*", "NOT_ALLOWED", 403), ("*", "OK", 200)] {
        let deployment = with_second_issuer(&format!("jwks = 'partner.json'\ntenants = ['{tenants}']\nscopes = ['*']"));
        deployment.write("partner.json", partner.jwks());
        let office = Sidecar::start(deployment).await;
        let token = partner.sign(json!({"iss": "other", "sub": "eve", "scope": "census leadkey.reports"}));
        assert_eq!(office.bearer(&token).call("ScanEveryone", json!({})).await.outcome(), outcome);
        assert_eq!(office.admin_with("/usage", &token).await.0, status);
    }
}

#[tokio::test]
async fn a_rotated_signing_key_works_at_once_and_outlasts_an_outage_of_the_key_server() {
    let (old, new) = (Issuer::random(), Issuer::random());
    let published = Arc::new(Mutex::new(old.jwks()));
    let keys = published.clone();
    let routes = axum::Router::new().fallback(async move || keys.lock().unwrap().clone());
    let key_server = Background::serve(async move |listener| axum::serve(listener, routes).await);
    let settings = format!("jwks = '{}/keys'\ntenants = []\nscopes = []", key_server.url());
    let mut office = Sidecar::start(with_second_issuer(&settings)).await;
    let call = async |office: &Sidecar, issuer: &Issuer, subject: &str| {
        let token = issuer.sign(json!({"iss": "other", "sub": subject, "exp": 4e9}));
        office.bearer(&token).call("GetCountry", id("NO")).await
    };

    call(&office, &old, "ann").await.refused("NOT_FOUND");
    *published.lock().unwrap() = new.jwks();
    call(&office, &new, "ann").await.refused("NOT_FOUND");
    call(&office, &old, "ann").await.refused("BAD_TOKEN");
    *published.lock().unwrap() = "<h1>Bad gateway</h1>".into();
    office.reload().await.unwrap();
    call(&office, &new, "bob").await.refused("NOT_FOUND");
    let config = std::fs::read_to_string(office.path("leadkey.toml")).unwrap();
    assert!(config.contains("tenants = []"), "{config}");
    office.write("leadkey.toml", config.replace("tenants = []", "jwks_max_outage = '72h'\ntenants = []"));
    office.reload().await.unwrap();
    call(&office, &new, "eve").await.refused("NOT_FOUND");
    assert!(office.metric("leadkey_jwks_failures_total", &[]).await > 0.0);
}

#[tokio::test]
async fn a_page_token_survives_a_rotation_of_the_secret_until_the_old_one_is_dropped() {
    let mut office = office(Backend::Engine).file("next", "the next secret, also over thirty-two bytes").start().await;
    let ann = office.user("acme", "ann").with("cache-control", "no-cache");
    hire(&ann, "a").await;
    hire(&ann, "b").await;
    let token = ann.call("ListPeople", json!({"page_size": 1})).await.ok()["next_page_token"].clone();
    let next_page = json!({"page_size": 1, "page_token": token});

    office.reconfigure("auth = { secret_file = 'next', other_secret_files = ['secret'] }");
    office.reload().await.unwrap();
    assert_eq!(ids(&ann.call("ListPeople", next_page.clone()).await.ok()["people"]), ["b"]);
    office.write("secret", "a third secret that never sealed anything");
    office.reload().await.unwrap();
    ann.call("ListPeople", next_page).await.refused("BAD_PAGE_TOKEN");
}

#[test]
fn check_finds_an_issuer_or_a_budget_that_would_stop_the_start() {
    for (config, cause) in [
        ("[[auth.issuers]]\nissuer = 'other'\naudience = 'shop'", "with several issuers"),
        ("budget.tenant.max_unsettled_reads = 0", "above zero"),
    ] {
        office(Backend::Engine).config(config).write().run(&["check"]).failed(&[cause]);
    }
}
