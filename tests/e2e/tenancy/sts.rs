//! `backend.tenant_role`, against a stand-in for STS. It shows which credentials sign what; only AWS can judge a policy.

use futures_util::future::join_all;
use leadkey_tests::Sts;

use super::*;

#[tokio::test]
async fn each_tenants_requests_are_signed_by_its_own_session_and_never_fall_back_to_the_sidecars() {
    let sts = Sts::start();
    let office = office(Backend::Proxied).tenant_role(&sts).start().await;
    let tenants = ["acme", "globex"].repeat(8);
    let hires =
        tenants.iter().enumerate().map(async |(at, name)| hire(&office.user(name, "ann"), &at.to_string()).await);
    join_all(hires).await;
    office.user("banned", "eve").call("Hire", json!({"person": id("e")})).await.refused("BACKEND_UNAVAILABLE");
    office.user("acme", "ann").call("ScanEveryone", json!({})).await.ok();

    assert_eq!((sts.count(), office.proxy().count("write")), (3, tenants.len()));
    for request in office.proxy().requests("any") {
        let owner = ["acme", "globex"].into_iter().find(|name| request.body.to_string().contains(name));
        assert_eq!(request.access_key, owner.map_or("dummy".into(), |name| format!("leadkey-{name}")));
    }
}

#[tokio::test]
async fn a_session_policy_names_the_tenants_own_keys_and_never_grants_a_scan() {
    let sts = Sts::start();
    let shop = Setup::shop(Backend::Dynoxide).tenant_role(&sts).config("tables.shop = 'prod-shop'").start().await;
    shop.user("acme", "ann").call("GetProduct", json!({"sku": "A1"})).await.refused("NOT_FOUND");

    let policy: Value = serde_json::from_str(&sts.policy(0)).unwrap();
    let statement = |resource: &str, actions: &[&str], keys: &[&str]| {
        json!({
            "Effect": "Allow",
            "Action": actions.iter().map(|action| format!("dynamodb:{action}")).collect::<Vec<_>>(),
            "Resource": [format!("arn:*:dynamodb:*:*:table/{resource}")],
            "Condition": {
                "ForAllValues:StringLike": {"dynamodb:LeadingKeys": keys},
                "Null": {"dynamodb:LeadingKeys": "false"},
            },
        })
    };
    let all = ["GetItem", "BatchGetItem", "Query", "PutItem", "UpdateItem", "DeleteItem", "ConditionCheckItem"];
    let expected = [
        statement("prod-shop", &all, &["T#acme#CUSTOMER#*", "T#acme#PRODUCT#*"]),
        statement("prod-shop/index/GSI1", &all[..3], &["T#acme#OPEN#*"]),
        statement("leadkey_receipts", &all, &["acme#*"]),
        json!({"Effect": "Allow", "Action": "kms:Decrypt", "Resource": "*"}),
    ];
    assert_eq!(policy, json!({"Version": "2012-10-17", "Statement": expected}));

    shop.user("東京🗼", "ann").call("GetProduct", json!({"sku": "A1"})).await.refused("NOT_FOUND");
    let sent = sts.policy(1);
    assert!(
        sent.is_ascii() && serde_json::from_str::<Value>(&sent).unwrap().to_string().contains("T#東京🗼#PRODUCT#*")
    );
}

#[test]
fn a_schema_whose_policy_is_too_long_for_sts_is_refused_at_the_start() {
    let sts = Sts::start();
    let schema = OFFICE.replace("#PEOPLE", &"X".repeat(1500));
    Setup::new(Backend::Dynoxide)
        .schema(&schema)
        .tenant_role(&sts)
        .deploy()
        .run(&["serve"])
        .failed(&["STS allows 2048"]);
}
