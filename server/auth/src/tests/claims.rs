use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::*;

#[tokio::test]
async fn a_token_with_a_missing_or_wrong_claim_is_refused_with_the_cause() {
    let login = login("tenant_claim = 'tenant_id'").await;
    for (changes, cause) in [
        (json!({ "exp": null }), "no `exp`"),
        (json!({ "exp": 1 }), "expired"),
        (json!({ "exp": "never" }), "not a number"),
        (json!({ "exp": 1e300 }), "not a number"),
        (json!({ "nbf": 3.9e9 }), "not valid yet"),
        (json!({ "iss": null }), "no `iss`"),
        (json!({ "iss": "https://login.test" }), "not a configured issuer"),
        (json!({ "aud": null }), "no `aud`"),
        (json!({ "aud": ["shopping", "shop admin"] }), "another audience"),
        (json!({ "tenant_id": "" }), "1 to 128 bytes"),
        (json!({ "tenant_id": "x".repeat(129) }), "1 to 128 bytes"),
        (json!({ "tenant_id": "acme#PRODUCT" }), "may not contain '#'"),
        (json!({ "tenant_id": "acme\n" }), "may not contain '\\n'"),
        (json!({ "tenant_id": ["acme", "globex"] }), "not one tenant"),
        (json!({ "padding": "x".repeat(20_000) }), "longer than"),
    ] {
        assert_refused(login.caller(changes).await, Reason::BadToken, cause);
    }
}

#[tokio::test]
async fn a_token_that_the_issuer_did_not_sign_is_refused() {
    let login = login("").await;
    let token = login.signer.sign(&claims(json!({})));
    present(&login.identity, &token).await.unwrap();
    let parts: Vec<_> = token.split('.').collect();
    let encode = |json: Json| BASE64_URL_SAFE_NO_PAD.encode(json.to_string());
    for (token, cause) in [
        (format!("{}.{}.{}", parts[0], encode(claims(json!({ "sub": "bob" }))), parts[2]), "signature is wrong"),
        (format!("{}.{}.", parts[0], parts[1]), "signature is wrong"),
        (format!("{}.{}.", encode(json!({ "alg": "none" })), parts[1]), "`alg` must be"),
        (format!("{}.{}.{}", encode(json!({ "alg": "HS256" })), parts[1], parts[2]), "`alg` must be"),
        (format!("{}.{}.{}", encode(json!({ "alg": "RS256" })), parts[1], parts[2]), "has no key"),
        (DevIssuer::random().sign(&claims(json!({}))), "has no key"),
        ("a.b.c".into(), "not a signed JWT"),
        (String::new(), "not a signed JWT"),
    ] {
        assert_refused(present(&login.identity, &token).await, Reason::BadToken, cause);
    }
    assert_refused(login.identity.authenticate(None, None).await, Reason::BadToken, "no `authorization`");
    assert_refused(login.identity.authenticate(Some("Basic é"), None).await, Reason::BadToken, "must be `Bearer`");
}

#[tokio::test]
async fn a_remembered_token_ends_at_its_expiry() {
    let login = login("").await;
    let lifetime = Duration::from_millis(300);
    let changes = json!({ "exp": (since_1970() + lifetime).as_secs_f64() });
    // On a stalled machine this is already too late, and the test shows less.
    login.caller(changes.clone()).await.ok();
    tokio::time::sleep(lifetime + Duration::from_millis(5)).await;
    assert_refused(login.caller(changes).await, Reason::BadToken, "expired");
}

#[tokio::test]
async fn a_cognito_access_token_is_accepted_and_its_id_token_is_not() {
    let login = login(
        "audience_claim = 'client_id'\nrequired_claims.token_use = 'access'\ntenant_claim = 'custom:tenant'
         scope_claims = ['scope', 'cognito:groups']\nscope_prefix = 'https://api.test/'",
    )
    .await;
    let mut token = json!({
        "aud": null, "client_id": "shop", "token_use": "access", "custom:tenant": "acme",
        "scope": "openid https://api.test/catalog.write", "cognito:groups": ["not admin"],
    });
    let caller = login.caller(token.clone()).await.unwrap();
    assert_eq!(caller.tenant.as_deref(), Some("acme"));
    assert_eq!(caller.scopes(), ["catalog.write", "not admin", "openid"]);
    token["token_use"] = "id".into();
    assert_refused(login.caller(token).await, Reason::BadToken, "`token_use`");
}

#[tokio::test]
async fn auth0_tokens_have_namespaced_claims_several_audiences_and_permissions() {
    let login = login("tenant_claim = 'https://shop.test/tenant'\nscope_claims = ['permissions']").await;
    let token = json!({
        "aud": ["https://login.test/userinfo", "shop"], "sub": "auth0|42", "https://shop.test/tenant": 17,
        "permissions": ["orders.manage"], "scope": "catalog.write",
    });
    let caller = login.caller(token).await.unwrap();
    assert_eq!((caller.tenant.as_deref(), caller.subject.as_str()), (Some("17"), "auth0|42"));
    assert_eq!(caller.scopes(), ["orders.manage"]);
}

#[tokio::test]
async fn keycloak_tokens_have_nested_roles_and_a_list_of_one_organization() {
    let login = login("tenant_claim = 'organization'\nscope_claims = ['/resource_access/shop/roles']").await;
    let roles = json!({ "shop": { "roles": ["catalog.write"] }, "account": { "roles": ["manage-account"] } });
    let caller = login.caller(json!({ "organization": ["acme"], "resource_access": roles })).await.unwrap();
    assert_eq!(caller.tenant.as_deref(), Some("acme"));
    assert_eq!(caller.scopes(), ["catalog.write"]);
}

#[tokio::test]
async fn a_workload_has_the_rights_in_the_settings_whatever_it_claims() {
    let login = login("workloads = [{ subject = 'system:serviceaccount:jobs:report', scopes = ['report'] }]").await;
    let token = json!({ "sub": "system:serviceaccount:jobs:report", "scope": ACT_AS_SCOPE, "tenant_id": "acme" });
    let caller = login.caller(token).await.unwrap();
    assert_eq!((caller.tenant.as_deref(), caller.scopes()), (None, &["report".into()][..]));
    let other = login.caller(json!({ "sub": "system:serviceaccount:jobs:other" })).await;
    assert_refused(other, Reason::NotAllowed, "not a configured workload");
}

#[tokio::test]
async fn acting_for_a_tenant_needs_the_scope_and_stays_within_the_issuers_tenants() {
    let login = login("tenant_claim = 'tenant_id'\ntenants = ['eu-*', 'support']").await;
    let staff = json!({ "tenant_id": "support", "scp": [ACT_AS_SCOPE] });
    let acting = login.acting(staff.clone(), "eu-acme").await.unwrap();
    assert_eq!((acting.tenant.as_deref(), acting.acting), (Some("eu-acme"), true));
    assert_eq!(login.caller(staff.clone()).await.unwrap().tenant.as_deref(), Some("support"));
    assert_refused(login.acting(staff.clone(), "us-acme").await, Reason::NotAllowed, "`tenants`");
    assert_refused(login.acting(staff, "eu-*").await, Reason::BadRequest, "may not contain '*'");
    assert_refused(login.acting(json!({ "tenant_id": "eu-a" }), "eu-b").await, Reason::NotAllowed, ACT_AS_SCOPE);
}

#[tokio::test]
async fn one_issuer_cannot_assert_anothers_name_tenants_or_scopes() {
    let (own, partner) = (login("").await, DevIssuer::random());
    std::fs::write(own.folder.path().join("partner.json"), partner.jwks()).unwrap();
    let issuers = format!(
        "{ISSUER}tenants = ['*']\nscopes = ['*']
         [[issuers]]\nissuer = 'partner'\naudience = 'shop'\njwks = 'partner.json'\ntenant_claim = 'tenant_id'
         tenants = ['globex']\nscopes = ['catalog.*']"
    );
    let identity = open(&issuers, own.folder.path()).await.unwrap();
    let from_partner = async |changes| present(&identity, &partner.sign(&claims(changes))).await;
    let token = json!({ "iss": "partner", "tenant_id": "globex", "scope": "catalog.write leadkey.act_as" });
    assert_eq!(from_partner(token).await.unwrap().scopes(), ["catalog.write"]);
    let token = json!({ "iss": "partner", "tenant_id": "globex2" });
    assert_refused(from_partner(token).await, Reason::BadToken, "may not assert");
    assert_refused(from_partner(json!({})).await, Reason::BadToken, "has no key");
}
