//! `table` beside a table that another tool made, which has more than the schema says.

use leadkey_tests::{Endpoint, Request, Sidecar, http_client};

use super::templates::{OFFLINE, PROVIDER, tofu};
use super::*;

/// A request that bypasses the proxy, where there is one.
pub async fn send(deployment: &Deployment, operation: &str, body: Value) -> Value {
    let url = match deployment.backend {
        Backend::Proxied => deployment.proxy().direct_url(),
        _ => deployment.url().unwrap().into(),
    };
    let request = Request { operation: operation.into(), body, access_key: String::new() };
    let (status, answer) = Endpoint::at(url).ask(&http_client(), &request).await;
    assert_eq!(status, 200, "{answer}");
    answer
}

pub async fn described(deployment: &Deployment, table: &str) -> [Value; 2] {
    let name = json!({"TableName": table});
    [send(deployment, "DescribeTable", name.clone()).await, send(deployment, "DescribeTimeToLive", name).await]
}

fn key(partition: &str, sort: &str) -> Value {
    json!([{"AttributeName": partition, "KeyType": "HASH"}, {"AttributeName": sort, "KeyType": "RANGE"}])
}

fn units(read: u32, write: u32) -> Value {
    json!({"ReadCapacityUnits": read, "WriteCapacityUnits": write})
}

/// The club's table with a member: provisioned and unprotected, without TTL, with two indexes that the schema does not
/// name, and with one that projects more than the schema says.
pub async fn create_club(deployment: &Deployment) {
    let index = |name: &str, key: Value, read: u32| {
        let projection = json!({"ProjectionType": "ALL"});
        json!({"IndexName": name, "KeySchema": key, "Projection": projection, "ProvisionedThroughput": units(read, 3)})
    };
    let texts = ["PK", "SK", "TeamPK", "TeamSK", "QueuePK", "QueueSK", "city"].map(|name| (name, "S"));
    let attributes = texts.into_iter().chain([("age", "N")]);
    let table = json!({
        "TableName": "club",
        "KeySchema": key("PK", "SK"),
        "AttributeDefinitions": Vec::from_iter(attributes.map(|(name, kind)| json!({"AttributeName": name, "AttributeType": kind}))),
        "BillingMode": "PROVISIONED",
        "ProvisionedThroughput": units(40, 20),
        "GlobalSecondaryIndexes": [
            index("by-team", key("TeamPK", "TeamSK"), 5),
            index("by-queue", key("QueuePK", "QueueSK"), 6),
            index("by-city", key("city", "age"), 7),
        ],
        "LocalSecondaryIndexes": [{"IndexName": "by-age", "KeySchema": key("PK", "age"), "Projection": {"ProjectionType": "KEYS_ONLY"}}],
        "StreamSpecification": {"StreamEnabled": true, "StreamViewType": "KEYS_ONLY"},
        "Tags": [{"Key": "backup", "Value": "daily"}],
    });
    send(deployment, "CreateTable", table).await;
    send(deployment, "PutItem", json!({"TableName": "club", "Item": legacy_member("old")})).await;
}

async fn enable_ttl(deployment: &Deployment, attribute: &str) {
    let ttl = json!({"AttributeName": attribute, "Enabled": true});
    send(deployment, "UpdateTimeToLive", json!({"TableName": "club", "TimeToLiveSpecification": ttl})).await;
}

#[track_caller]
fn printed_club(deployment: &Deployment, flags: &[&str]) -> Value {
    let template = deployment.run(&[&["table", "cloudformation", "--table", "club"], flags].concat()).ok();
    let resources = serde_json::from_str::<Value>(&template).unwrap()["Resources"].take();
    let [resource] = Vec::from_iter(resources.as_object().unwrap().values())[..] else { panic!("{template}") };
    resource["Properties"].clone()
}

#[tokio::test]
async fn own_tables_are_applied_and_printed_without_a_request_about_any_other() {
    let club = club(Backend::Proxied).config("tables.leadkey_receipts = 'prod-receipts'").write();
    create_club(&club).await;
    let before = described(&club, "club").await;
    let advice = "run `leadkey table apply --own` to create table";
    club.run(&["serve"]).failed(&[&format!("{advice} `club_uniques`"), &format!("{advice} `prod-receipts`")]);

    club.proxy().reset_counts();
    let created = |flags: &[&str]| {
        let steps = json_of(&club, &[&["table"], flags].concat()).summary["steps"].take();
        Vec::from_iter(steps.as_array().unwrap().iter().map(|step| step["table"].clone()))
    };
    assert_eq!(created(&["plan", "--table", "leadkey_receipts"]), ["prod-receipts"]);
    assert_eq!(created(&["plan", "--table", "prod-receipts"]), ["prod-receipts"]);
    club.run(&["table", "apply", "--table", "clubs"]).failed(&["no table `clubs`"]);
    let resources = club.run(&["table", "terraform", "--own"]).ok();
    assert_eq!(resources.matches("resource \"").count(), 3, "{resources}");
    assert_eq!(created(&["apply", "--own"]), ["club_uniques", "prod-receipts", "leadkey_control"]);
    assert!(club.proxy().all_requests().iter().all(|request| request.body["TableName"] != "club"));
    assert_eq!(described(&club, "club").await, before);

    let club = Sidecar::start(club).await;
    club.user("acme", "ann").call("CreateMember", json!({"id": "new", "email": "new@example.com"})).await.ok();
}

#[tokio::test]
async fn a_printed_table_keeps_all_that_the_deployed_one_has() {
    let lasting = Vec::from_iter(include_str!("club.proto").lines().filter(|line| !line.contains("expires")));
    let added = r#"index: { name: "new" partition_key: "NewPK" } index: { name: "by-queue""#;
    let schema = lasting.join("\n").replacen(r#"index: { name: "by-queue""#, added, 1);
    let club = Setup::new(Backend::Dynoxide).schema(&schema).write();
    create_club(&club).await;
    enable_ttl(&club, "purge_at").await;

    let table = printed_club(&club, &[]);
    assert_eq!((&table["BillingMode"], &table["ProvisionedThroughput"]), (&json!("PROVISIONED"), &units(40, 20)));
    let indexes = table["GlobalSecondaryIndexes"].as_array().unwrap().iter();
    let indexes =
        indexes.map(|it| json!([it["IndexName"], it["Projection"]["ProjectionType"], it["ProvisionedThroughput"]]));
    let expected =
        [("by-team", units(5, 3)), ("new", units(40, 20)), ("by-queue", units(6, 3)), ("by-city", units(7, 3))];
    assert_eq!(Vec::from_iter(indexes), expected.map(|(name, units)| json!([name, "ALL", units])));
    assert_eq!(table["LocalSecondaryIndexes"][0]["KeySchema"], key("PK", "age"));
    assert_eq!(table["AttributeDefinitions"].as_array().unwrap().len(), 9);
    assert_eq!(table["TimeToLiveSpecification"]["AttributeName"], "purge_at");
    assert_eq!(table["StreamSpecification"]["StreamViewType"], "KEYS_ONLY");

    let terraform = club.run(&["table", "terraform", "--table", "club"]);
    for said in ["would add index `new`", "would change table `club`: turn on deletion", "keeps its index `by-city`"] {
        assert!(terraform.stderr.contains(said), "{terraform:?}");
    }
    assert!(terraform.ok().contains("ignore_changes = [tags, read_capacity, write_capacity]"));
}

#[tokio::test]
async fn what_would_weaken_or_replace_a_deployed_table_is_not_printed() {
    let club = club(Backend::Dynoxide).write();
    create_club(&club).await;
    let refused = |formats: &[&str], causes: &[&str]| {
        for format in formats {
            let output = club.run(&["table", format]);
            assert_eq!(output.stdout, "");
            output.failed(causes);
        }
    };
    let both = ["terraform", "cloudformation"];
    refused(&both, &["--allow-weakening", "expire items of table `club`"]);
    assert_eq!(printed_club(&club, &["--allow-weakening"])["TimeToLiveSpecification"]["AttributeName"], "expires");
    enable_ttl(&club, "expires").await;

    club.write("schema.proto", include_str!("club.proto").replace(r#"sort_key: "SK""#, r#"sort_key: "RANGE""#));
    refused(&both, &["table `club`: its key is"]);
    club.write("schema.proto", include_str!("club.proto"));
    club.reconfigure("provision = { capacity = 'provisioned', read_units = 10, write_units = 20 }");
    refused(&both, &["--allow-weakening", "set the capacity to 10 read"]);
}

#[test]
fn tables_that_cannot_be_read_are_printed_only_when_said_to_be_new() {
    let closed = leadkey_tests::Port::reserve();
    for setup in [Setup::at(closed.url()), Setup::new(Backend::Engine)] {
        let notes = setup.schema(PLAIN).write();
        notes.run(&["table", "terraform"]).failed(&["--new"]);
        assert!(notes.run(&["table", "terraform", "--new"]).ok().contains(r#"resource "aws_dynamodb_table" "notes""#));
    }
}

#[tokio::test]
#[ignore = "needs OpenTofu, the AWS provider and moto"]
async fn opentofu_would_change_nothing_in_a_table_that_it_imports() {
    let club = club(Backend::Moto).config("provision = { deletion_protection = false, recovery_days = 0 }").write();
    create_club(&club).await;
    enable_ttl(&club, "expires").await;
    let import = "import {\n  to = aws_dynamodb_table.club\n  id = \"club\"\n}\n";
    let resources = club.run(&["table", "terraform", "--table", "club"]).ok();
    club.write("tofu/main.tf", [PROVIDER, OFFLINE, import, &resources].concat());
    let plan = tofu(&club.path("tofu"), club.url().unwrap(), &["plan"]);
    assert!(plan.contains("1 to import, 0 to add, 0 to change, 0 to destroy"), "{plan}");
}
