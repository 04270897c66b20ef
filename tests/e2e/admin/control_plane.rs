//! What no emulator has: replicas, a change of key, and changes that take time. Each script is what DynamoDB answers.

use leadkey_ops::{Blueprint, Plan, Wanted};
use leadkey_schema::Schema;

use super::settings::KEY;
use super::*;
use crate::store::scripted::{Answer, Scripted, refusal};

const EUROPE: &str = "arn:aws:kms:eu-west-1:123456789012:key/66666666-7777-8888-9999-000000000000";

fn done() -> Answer {
    Answer::Json(200, json!({}))
}

/// `DescribeTable` of a settled and protected table, but for what `differences` has.
fn table(differences: &Value) -> Answer {
    let mut table = json!({
        "TableStatus": "ACTIVE",
        "KeySchema": [{"AttributeName": "PK", "KeyType": "HASH"}, {"AttributeName": "SK", "KeyType": "RANGE"}],
        "AttributeDefinitions": [{"AttributeName": "PK", "AttributeType": "S"}, {"AttributeName": "SK", "AttributeType": "S"}],
        "BillingModeSummary": {"BillingMode": "PAY_PER_REQUEST"},
        "DeletionProtectionEnabled": true,
    });
    table.as_object_mut().unwrap().extend(differences.as_object().unwrap().clone());
    Answer::Json(200, json!({"Table": table}))
}

fn recovery(is_on: bool) -> Answer {
    let status = json!({"PointInTimeRecoveryStatus": if is_on { "ENABLED" } else { "DISABLED" }});
    Answer::Json(
        200,
        json!({"ContinuousBackupsDescription": {"ContinuousBackupsStatus": "ENABLED", "PointInTimeRecoveryDescription": status}}),
    )
}

/// One look at the settings.
fn seen(differences: &Value) -> Vec<Answer> {
    vec![table(differences), recovery(true)]
}

/// What planning asks: the table, its TTL, and its settings.
fn planned(differences: &Value) -> Vec<Answer> {
    vec![table(differences), done(), table(differences), recovery(true)]
}

fn replicas(replicas: &[(&str, &str)]) -> Value {
    replicas.iter().map(|(region, status)| json!({"RegionName": region, "ReplicaStatus": status})).collect()
}

fn notes(provision: &str) -> Wanted {
    let definition = Schema::from_sources(&[("notes.proto", PLAIN)]).unwrap().table_definitions().remove(0);
    Wanted { provision: toml::from_str(provision).unwrap(), ..definition.into() }
}

/// Gives the outcome, and each request that changes something, with its Region. The whole script must be used.
async fn apply<const N: usize>(provision: &str, script: [Vec<Answer>; N]) -> (Result<Plan, String>, Vec<Value>) {
    let script = Vec::from_iter(script.into_iter().flatten());
    let (answers, endpoint) = (script.len(), Scripted::answering(script));
    let outcome = async {
        let plan = Plan::new(&endpoint.store, &[notes(provision)]).await?;
        plan.apply(&endpoint.store, |_| ()).await.map(|()| plan)
    };
    let (outcome, requests) = (outcome.await.map_err(|error| error.to_string()), endpoint.requests());
    assert_eq!(requests.len(), answers, "{outcome:?} after {requests:#?}");
    let changes =
        requests.into_iter().zip(endpoint.regions()).filter(|((operation, _), _)| operation.starts_with("Update"));
    let changes = changes.map(|((_, mut body), region)| {
        body.as_object_mut().unwrap().remove("TableName");
        json!({region: body})
    });
    (outcome, changes.collect())
}

#[tokio::test]
async fn a_replica_gets_its_own_key_is_awaited_and_is_protected_in_its_own_region() {
    let keyed = |more: Value| {
        let mut table = json!({
            "SSEDescription": {"Status": "ENABLED", "KMSMasterKeyArn": KEY},
            "StreamSpecification": {"StreamEnabled": true, "StreamViewType": "NEW_AND_OLD_IMAGES"},
        });
        table.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        table
    };
    let (alone, unprotected) = (keyed(json!({})), json!({"DeletionProtectionEnabled": false}));
    let replicated = |status| seen(&keyed(json!({"Replicas": replicas(&[("eu-west-1", status)])})));
    let script = [
        planned(&alone),
        seen(&alone),
        vec![done()],
        // The description lags, and then the table is ACTIVE before its replica is.
        seen(&alone),
        replicated("CREATING"),
        replicated("ACTIVE"),
        vec![table(&unprotected), recovery(false), done(), table(&json!({})), recovery(false)],
        vec![table(&json!({})), recovery(false), done(), table(&json!({})), recovery(true)],
    ];
    let (outcome, changes) =
        apply(&format!("regions = ['us-east-1', 'eu-west-1']\nkms_keys = ['{KEY}', '{EUROPE}']"), script).await;
    assert_eq!(outcome.unwrap().steps[1].to_string(), "change table `notes` in eu-west-1: turn on deletion protection");
    let expected = json!([
        {"us-east-1": {"ReplicaUpdates": [{"Create": {"RegionName": "eu-west-1", "KMSMasterKeyId": EUROPE}}]}},
        {"eu-west-1": {"DeletionProtectionEnabled": true}},
        {"eu-west-1": {"PointInTimeRecoverySpecification": {"PointInTimeRecoveryEnabled": true, "RecoveryPeriodInDays": 35}}},
    ]);
    assert_eq!(json!(changes), expected);
}

#[tokio::test]
async fn eventual_replicas_are_added_one_a_request_and_a_strong_group_in_one() {
    let unprotected = "deletion_protection = false\nrecovery_days = 0\n";
    let bare = |mut more: Value| {
        more["DeletionProtectionEnabled"] = false.into();
        more["StreamSpecification"] = json!({"StreamEnabled": true, "StreamViewType": "KEYS_ONLY"});
        vec![table(&more), recovery(false)]
    };
    let planning = || vec![table(&json!({})), done()];
    let (one, two) = ([("us-east-2", "ACTIVE")], [("us-east-2", "ACTIVE"), ("us-west-2", "ACTIVE")]);
    let [none, one, two] = [&[][..], &one, &two].map(|each| json!({"Replicas": replicas(each)}));
    let create = |region: &str| json!({"Create": {"RegionName": region}});

    let script = [
        planning(),
        bare(none.clone()),
        bare(none.clone()),
        vec![done()],
        bare(one.clone()),
        bare(one.clone()),
        vec![done()],
        bare(two),
    ];
    let (_, changes) = apply(&format!("{unprotected}regions = ['us-east-1', 'us-east-2', 'us-west-2']"), script).await;
    assert_eq!(
        changes,
        ["us-east-2", "us-west-2"].map(|region| json!({"us-east-1": {"ReplicaUpdates": [create(region)]}}))
    );

    let strong = |status: &str| {
        let witnesses = json!([{"RegionName": "us-west-2", "WitnessStatus": status}]);
        bare(
            json!({"Replicas": one["Replicas"], "MultiRegionConsistency": "STRONG", "GlobalTableWitnesses": witnesses}),
        )
    };
    let script = [planning(), bare(none.clone()), bare(none), vec![done()], strong("CREATING"), strong("ACTIVE")];
    let provision =
        format!("{unprotected}regions = ['us-east-1', 'us-east-2']\nwitness = 'us-west-2'\nconsistency = 'strong'");
    let request = json!({"ReplicaUpdates": [create("us-east-2")], "GlobalTableWitnessUpdates": [create("us-west-2")], "MultiRegionConsistency": "STRONG"});
    assert_eq!(apply(&provision, script).await.1, [json!({"us-east-1": request})]);
}

#[tokio::test]
async fn the_next_change_waits_for_a_new_key_though_the_table_stays_active() {
    let keyed = |status: &str| json!({"SSEDescription": {"Status": status, "KMSMasterKeyArn": KEY}});
    let mut finished = keyed("ENABLED");
    finished["TableClassSummary"] = json!({"TableClass": "STANDARD_INFREQUENT_ACCESS"});
    let script = [
        planned(&json!({})),
        seen(&json!({})),
        // It is applied, and so not sent again.
        vec![Answer::HangUp],
        seen(&keyed("UPDATING")),
        seen(&keyed("ENABLED")),
        seen(&keyed("ENABLED")),
        vec![done()],
        seen(&finished),
    ];
    let (outcome, changes) = apply(&format!("kms_keys = ['{KEY}']\nclass = 'infrequent_access'"), script).await;
    let expected = json!([
        {"us-east-1": {"SSESpecification": {"Enabled": true, "SSEType": "KMS", "KMSMasterKeyId": KEY}}},
        {"us-east-1": {"TableClass": "STANDARD_INFREQUENT_ACCESS"}},
    ]);
    assert_eq!((outcome.unwrap().steps.len(), json!(changes)), (2, expected));
}

#[tokio::test]
async fn a_run_that_follows_an_interrupted_one_waits_for_its_index() {
    let index = |status: &str| json!({"GlobalSecondaryIndexes": [{"IndexName": "new", "IndexStatus": status}]});
    let (outcome, _) =
        apply("", [planned(&index("CREATING")), vec![table(&index("CREATING")), table(&index("ACTIVE"))]]).await;
    assert_eq!(outcome.unwrap().steps[0].to_string(), "wait for table `notes`: index `new` is being built or changed");
}

#[tokio::test]
async fn a_table_that_is_being_created_is_awaited_without_asking_for_its_ttl() {
    let creating = || table(&json!({"TableStatus": "CREATING"}));
    let script = [vec![creating(), creating(), recovery(true)], vec![table(&json!({}))]];
    let (outcome, _) = apply("", script).await;
    assert_eq!(outcome.unwrap().steps[0].to_string(), "wait for table `notes`: it is being created or changed");
}

#[tokio::test]
async fn planning_outlasts_the_control_planes_low_rates() {
    let throttled = || refusal("ThrottlingException", json!({}));
    let script = planned(&json!({})).into_iter().flat_map(|answer| [throttled(), throttled(), answer]).collect();
    assert!(apply("", [script]).await.0.unwrap().steps.is_empty());
}

#[tokio::test]
async fn a_quota_and_a_failed_replica_end_the_run_with_dynamodbs_reason() {
    let script = [planned(&json!({})), seen(&json!({})), vec![refusal("LimitExceededException", json!({}))]];
    let error = apply("class = 'infrequent_access'", script).await.0.unwrap_err();
    assert_eq!(error, "cannot change table `notes`: use the Infrequent Access class: as scripted");

    let failed = json!({"Replicas": [{"RegionName": "eu-west-1", "ReplicaStatus": "CREATION_FAILED", "ReplicaStatusDescription": "no key"}]});
    let error = apply("", [vec![table(&failed), done(), table(&failed)]]).await.0.unwrap_err();
    assert!(error.ends_with("its replica in eu-west-1 could not be created: no key"), "{error}");
}

#[tokio::test]
async fn what_only_dropping_something_would_change_is_refused_or_kept() {
    let deployed = json!({
        "StreamSpecification": {"StreamEnabled": true, "StreamViewType": "KEYS_ONLY"},
        "Replicas": replicas(&[("eu-west-1", "ACTIVE")]),
    });
    let refusal = async |provision: &str| apply(provision, [planned(&deployed)]).await.0.unwrap_err();
    assert!(refusal("stream = true").await.contains("its stream holds KEYS_ONLY"));
    assert!(refusal(&format!("kms_keys = ['{KEY}']")).await.contains("must all switch"));
    let strong = "consistency = 'strong'\nregions = ['us-east-1', 'us-east-2', 'us-west-2']";
    assert!(refusal(strong).await.contains("its replicas have `consistency = \"eventual\"`"));
    let (plan, changes) = apply("regions = []", [planned(&deployed)]).await;
    assert_eq!(
        (plan.unwrap().kept, changes),
        (vec!["table `notes` keeps its replica in eu-west-1, which `regions` does not list".into()], vec![])
    );
}

/// The Terraform of a deployed table, then of its replica where there is one, that have these differences.
async fn printed(provision: &str, regions: &[&Value]) -> Result<String, String> {
    let script = planned(regions[0]).into_iter().chain(regions[1..].iter().flat_map(|replica| seen(replica)));
    let endpoint = Scripted::answering(script);
    let blueprint = Blueprint::of_deployed(&endpoint.store, &notes(provision)).await.map_err(|error| error.to_string());
    Ok(leadkey_ops::terraform(&[blueprint?.unwrap()]))
}

#[tokio::test]
async fn a_printed_table_keeps_its_key_class_and_maximum_and_never_lowers_its_warm_throughput() {
    let table = json!({
        "SSEDescription": {"Status": "ENABLED", "KMSMasterKeyArn": KEY},
        "TableClassSummary": {"TableClass": "STANDARD_INFREQUENT_ACCESS"},
        "OnDemandThroughput": {"MaxReadRequestUnits": 777},
        "WarmThroughput": {"ReadUnitsPerSecond": 30000, "WriteUnitsPerSecond": 9000},
    });
    let resource = printed("warm_read_units = 20000", &[&table]).await.unwrap();
    for kept in [KEY, "STANDARD_INFREQUENT_ACCESS", "max_read_request_units = 777", "read_units_per_second = 30000"] {
        assert!(resource.contains(kept), "{resource}");
    }
    assert!(!resource.contains("write_units_per_second"), "{resource}");
}

#[tokio::test]
async fn a_table_with_a_replica_is_printed_only_where_the_replica_would_stay_as_it_is() {
    let regions = "regions = ['us-east-1', 'eu-west-1']";
    let plain = json!({"Replicas": replicas(&[("eu-west-1", "ACTIVE")])});
    let with = |name: &str, value: Value| json!({"Replicas": plain["Replicas"], name: value});
    let keyed = with("SSEDescription", json!({"Status": "ENABLED", "KMSMasterKeyArn": KEY}));
    let colder = with("TableClassSummary", json!({"TableClass": "STANDARD_INFREQUENT_ACCESS"}));
    let provisioned = with("BillingModeSummary", json!({"BillingMode": "PROVISIONED"}));
    assert!(printed(regions, &[&plain, &plain]).await.unwrap().contains(r#"= "eu-west-1""#));
    for (provision, tables, cause) in [
        ("", [&plain, &plain], "replica in eu-west-1; list it in `regions`"),
        (regions, [&keyed, &keyed], "`kms_keys`"),
        (regions, [&plain, &colder], "its replica in eu-west-1 has another class"),
        (regions, [&provisioned, &provisioned], "auto scaling"),
    ] {
        let refusal = printed(provision, &tables).await.unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
