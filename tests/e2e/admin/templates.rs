//! `table cloudformation` and `table terraform`, beside `table apply` and the tools that read them.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use leadkey_tests::{aws_environment, run};

use super::settings::KEY;
use super::*;

/// Every setting of a table in one Region, and a name that no tool takes as an identifier.
fn regional(backend: Backend, schema: &str) -> Setup {
    Setup::new(backend).schema(schema).config(&format!(
        "tables.leadkey_receipts = '1.receipts'
        [provision.tables]
        club_uniques = {{ capacity = 'provisioned', read_units = 5, write_units = 2, recovery_days = 0, deletion_protection = false }}
        leadkey_receipts = {{ kms_keys = ['{KEY}'], recovery_days = 7, stream = true }}
        [provision.tables.club]
        class = 'infrequent_access'
        max_read_units = 50000
        warm_read_units = 20000
        indexes.by-team.max_write_units = 900"
    ))
}

/// With a local index, an index of several attributes, and names that mean something in HCL.
fn odd_schema() -> String {
    let indexes = r#"index: { name: "near" sort_key: "${a}\"%{b}\\" local: true include: ["x", "y"] }
        index: { name: "wide" partition_key: ["p1", "p2"] sort_key: ["s1", "s2"] } ttl_attribute:"#;
    include_str!("club.proto").replace("ttl_attribute:", indexes)
}

fn deployments() -> [Arc<Deployment>; 4] {
    let europe = KEY.replace("us-east-1", "eu-west-1");
    let replicated = format!(
        "provision = {{ regions = ['us-east-1', 'eu-west-1'], kms_keys = ['{KEY}', '{europe}'], max_read_units = 9, max_write_units = 9 }}"
    );
    let strong = "provision.tables.notes = { regions = ['us-east-1', 'us-east-2'], witness = 'us-west-2', consistency = 'strong' }";
    [
        regional(Backend::Dynoxide, &odd_schema()),
        regional(Backend::Dynoxide, &with_vectors()),
        club(Backend::Dynoxide).config(&replicated),
        Setup::new(Backend::Dynoxide).schema(PLAIN).config(strong),
    ]
    .map(Setup::write)
}

#[test]
fn the_template_has_the_tables_that_apply_creates() {
    for schema in [odd_schema(), with_vectors()] {
        let club = regional(Backend::Proxied, &schema).write();
        let template: Value = serde_json::from_str(&club.run(&["table", "cloudformation"]).ok()).unwrap();
        club.run(&["table", "apply"]).ok();
        let resources = template["Resources"].as_object().unwrap();
        assert_eq!(resources.len(), club.proxy().count("CreateTable"));
        for resource in resources.values() {
            let name = &resource["Properties"]["TableName"];
            let sent = |operation| {
                club.proxy().requests(operation).into_iter().map(|it| it.body).find(|it| it["TableName"] == *name)
            };
            let mut created = sent("CreateTable").unwrap();
            // Where CloudFormation spells a request differently, or spells out a default.
            created["TableClass"] = created.get("TableClass").cloned().unwrap_or("STANDARD".into());
            created["PointInTimeRecoverySpecification"] = sent("UpdateContinuousBackups")
                .map_or(json!({"PointInTimeRecoveryEnabled": false}), |it| {
                    it["PointInTimeRecoverySpecification"].clone()
                });
            if let Some(ttl) = sent("UpdateTimeToLive") {
                created["TimeToLiveSpecification"] = ttl["TimeToLiveSpecification"].clone();
            }
            created.get_mut("StreamSpecification").map(|it| it.as_object_mut().unwrap().remove("StreamEnabled"));
            if let Some(Value::Object(key)) = created.get_mut("SSESpecification") {
                let is_enabled = key.remove("Enabled").unwrap();
                key.insert("SSEEnabled".into(), is_enabled);
            }
            assert_eq!((&resource["Properties"], &resource["DeletionPolicy"]), (&created, &json!("Retain")));
        }
    }
}

#[test]
fn each_replica_in_a_template_has_its_own_key_and_protections() {
    let template: Value = serde_json::from_str(&deployments()[2].run(&["table", "cloudformation"]).ok()).unwrap();
    for resource in template["Resources"].as_object().unwrap().values() {
        if resource["Properties"]["TableName"] == "leadkey_control" {
            assert_eq!(resource["Type"], "AWS::DynamoDB::Table");
            continue;
        }
        let replica = &resource["Properties"]["Replicas"][1];
        assert_eq!(replica["SSESpecification"]["KMSMasterKeyId"], KEY.replace("us-east-1", "eu-west-1"));
        assert_eq!(replica["PointInTimeRecoverySpecification"]["RecoveryPeriodInDays"], 35);
        assert_eq!((&replica["Region"], &replica["DeletionProtectionEnabled"]), (&json!("eu-west-1"), &json!(true)));
    }
}

#[test]
fn a_name_that_cloudformation_would_replace_with_a_secret_is_refused() {
    let index = r#"index: { name: "odd" partition_key: "{{resolve:secretsmanager:key}}" } ttl_attribute:"#;
    let deployment = Setup::new(Backend::Dynoxide).schema(&with_vectors().replace("ttl_attribute:", index)).write();
    deployment.run(&["table", "cloudformation"]).failed(&["table `club`", "`{{resolve:`"]);
}

#[test]
fn a_table_stays_the_same_resource_as_it_gains_a_vector_index_and_the_schema_drops_it() {
    let club = club(Backend::Dynoxide).deploy();
    let printed = || {
        let terraform = club.run(&["table", "terraform", "--table", "club"]).ok();
        let resource = Vec::from_iter(terraform.lines().filter(|line| !line.starts_with('#'))).join("\n");
        let template = club.run(&["table", "cloudformation", "--table", "club"]).ok();
        let resources = serde_json::from_str::<Value>(&template).unwrap()["Resources"].take();
        let (name, table) = resources.as_object().unwrap().iter().next().unwrap();
        ((resource, name.clone(), table["Type"].clone()), table["Properties"]["VectorIndexes"][0]["IndexName"].clone())
    };
    let (resources, vector_index) = printed();
    assert!(resources.0.contains(r#"resource "aws_dynamodb_table" "club""#) && vector_index.is_null());
    let with_index = (resources, json!("by-taste"));

    club.write("schema.proto", with_vectors());
    let pending = club.run(&["table", "terraform"]);
    assert!(pending.stderr.contains("After deploying this, run `leadkey table apply`"), "{pending:?}");
    assert_eq!(printed(), with_index);
    club.run(&["table", "apply"]).ok();
    assert_eq!(printed(), with_index);
    assert!(club.run(&["table", "terraform", "--new"]).ok().contains(r#"resource "aws_dynamodb_table" "club""#));
    club.write("schema.proto", include_str!("club.proto"));
    assert_eq!(printed(), with_index);
}

#[test]
#[ignore = "needs cfn-lint"]
fn cfn_lint_accepts_the_templates_but_for_the_attributes_of_a_vector_index() {
    let deployments = deployments();
    let templates =
        deployments.each_ref().map(|it| it.write("template.json", it.run(&["table", "cloudformation"]).ok()));
    let mut lint = Command::new("cfn-lint");
    let lint = run(lint.envs(aws_environment("http://127.0.0.1:9")).args(["--format", "json", "--"]).args(&templates));
    let findings: Vec<Value> = serde_json::from_str(&lint.stdout).unwrap();
    // That rule takes the attributes of a vector index, which DynamoDB needs defined, to be unused.
    let found = Vec::from_iter(findings.iter().map(|finding| json!([finding["Filename"], finding["Rule"]["Id"]])));
    assert_eq!(found, [json!([templates[1], "E3039"])], "{}", lint.stdout);
}

/// OpenTofu, with the AWS provider of `LEADKEY_TEST_TERRAFORM_PLUGINS`, pointed at `endpoint`.
pub fn tofu(folder: &Path, endpoint: &str, arguments: &[&str]) -> String {
    let tofu = |arguments: &[&str]| {
        run(Command::new("tofu")
            .current_dir(folder)
            .envs(aws_environment(endpoint))
            .env("TF_CLI_ARGS", "-no-color")
            .args(arguments))
        .ok()
    };
    if !folder.join(".terraform").exists() {
        tofu(&[
            "init",
            "-plugin-dir",
            &std::env::var("LEADKEY_TEST_TERRAFORM_PLUGINS").expect("the plugins are named"),
        ]);
    }
    tofu(arguments)
}

pub const OFFLINE: &str = "provider \"aws\" {\n  skip_credentials_validation = true\n  skip_requesting_account_id = true\n  skip_metadata_api_check = true\n}\n";
pub const PROVIDER: &str = r#"terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}
"#;

#[test]
#[ignore = "needs OpenTofu and the AWS provider"]
fn opentofu_validates_the_resources_and_would_not_reformat_them() {
    let deployments = deployments();
    let mut root = String::new();
    for (at, deployment) in deployments.iter().enumerate() {
        deployments[0]
            .write(&format!("tofu/{at}/main.tf"), PROVIDER.to_owned() + &deployment.run(&["table", "terraform"]).ok());
        root += &format!("module \"m{at}\" {{\n  source = \"./{at}\"\n}}\n");
    }
    deployments[0].write("tofu/main.tf", root);
    let tofu = |arguments| tofu(&deployments[0].path("tofu"), "http://127.0.0.1:9", arguments);
    assert_eq!(tofu(&["validate"]).trim(), "Success! The configuration is valid.");
    tofu(&["fmt", "-check", "-recursive"]);
}

#[test]
#[ignore = "needs OpenTofu, the AWS provider and moto"]
fn the_tables_that_opentofu_creates_leave_nothing_to_apply() {
    // moto has no table class, maximum or KMS service here.
    let provision = "[provision.tables]
        club = { capacity = 'provisioned', read_units = 5, write_units = 2, indexes.by-team.read_units = 9 }
        leadkey_receipts = { recovery_days = 7, stream = true, warm_read_units = 20000, warm_write_units = 9000 }";
    let club = Setup::new(Backend::Moto).schema(&odd_schema()).config(provision).write();
    club.write("tofu/main.tf", [PROVIDER, OFFLINE, &club.run(&["table", "terraform"]).ok()].concat());
    tofu(&club.path("tofu"), club.url().unwrap(), &["apply", "-auto-approve"]);
    assert_eq!(club.run(&["table", "plan"]).ok(), "Nothing to change.\n");
}
