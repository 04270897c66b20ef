//! `table iam`, against the requests that are really sent.

use std::collections::BTreeSet;

use leadkey_tests::{Request, Sidecar};

use super::*;

/// Each is an action and a resource, without the ARN's start.
type Uses = BTreeSet<String>;

const TABLES: &str = "arn:aws:dynamodb:us-east-1:*:table/";

fn policy(deployment: &Deployment, arguments: &[&str]) -> Value {
    serde_json::from_str(&deployment.run(&[&["table", "iam"], arguments].concat()).ok()).unwrap()
}

/// Without what keeps the control table's records, which has a test of its own.
fn allowed(policy: &Value) -> Uses {
    let is_for_control = |it: &&Value| it["Condition"].to_string().contains("\"dynamodb:");
    let texts =
        |list: &Value| Vec::from_iter(list.as_array().unwrap().iter().map(|it| it.as_str().unwrap().to_owned()));
    let mut allowed = Uses::new();
    for statement in policy["Statement"].as_array().unwrap().iter().filter(|it| !is_for_control(it)) {
        for (action, resources) in
            texts(&statement["Action"]).iter().map(|action| (action, texts(&statement["Resource"])))
        {
            allowed.extend(
                resources.iter().map(|it| format!("{} {}", action.replace("dynamodb:", ""), it.replace(TABLES, ""))),
            );
        }
    }
    allowed
}

/// As IAM judges requests: a batch by each of its tables, and a transaction by each of its parts.
fn used(deployment: &Deployment) -> Uses {
    let of_request = |Request { operation, body, .. }: Request| -> Vec<String> {
        let table = |part: &Value| part["TableName"].as_str().unwrap().to_owned();
        if let Some(parts) = body["TransactItems"].as_array() {
            return parts
                .iter()
                .flat_map(|part| part.as_object().unwrap())
                .map(|(verb, part)| format!("{verb}Item {}", table(part)))
                .collect();
        }
        match (body["RequestItems"].as_object(), body["IndexName"].as_str()) {
            (Some(tables), _) => tables.keys().map(|table| format!("{operation} {table}")).collect(),
            (_, Some(index)) => vec![format!("{operation} {}/index/{index}", table(&body))],
            _ if body.get("TableName").is_none() => vec![format!("{operation} club/stream/*")],
            _ => vec![format!("{operation} {}", table(&body))],
        }
    };
    deployment.proxy().all_requests().into_iter().flat_map(of_request).collect()
}

/// Serves the club with only these of its methods, and these more. The deployment's own requests do not count.
async fn serving(kept: &[&str], more: &str, setup: impl FnOnce(Setup) -> Setup) -> Sidecar {
    let (schema, mut methods) = (with_vectors(), String::new());
    let (start, rest) = schema.split_once("service Club {").unwrap();
    let (own, messages) = rest.split_once("\n}\n").unwrap();
    own.split("\n  rpc ")
        .filter(|rpc| kept.iter().any(|name| rpc.starts_with(name)))
        .for_each(|rpc| methods += &format!(" rpc {rpc}"));
    let messages = messages.to_owned()
        + "message Ids { repeated string id = 1; } message Queue { string queue = 1; } message Tickets { repeated Ticket tickets = 1; }
           message Pair { Member member = 1; Ticket ticket = 2; } message Taste { repeated float taste = 1; }
           message Tasty { repeated Member members = 1; } message Page { string page_token = 1; }
           message Plans { repeated Plan plans = 1; string next_page_token = 2; }
           message Outcomes { repeated google.rpc.Status statuses = 1; } import \"google/rpc/status.proto\";";
    let deployment =
        setup(Setup::new(Backend::Proxied).schema(&format!("{start}service Club {{ {methods} {more} }}\n{messages}")))
            .deploy();
    deployment.proxy().reset_counts();
    Sidecar::start(deployment).await
}

fn rpc(name: &str, request: &str, response: &str, pattern: &str) -> String {
    format!("rpc {name}({request}) returns ({response}) {{ option (leadkey.v1.pattern) = {{ {pattern} }}; }}\n")
}

#[tokio::test]
async fn the_policy_for_reads_allows_exactly_what_they_send() {
    let reads = [
        rpc("GetMembers", "Ids", "Tasty", r#"get: { entity: "Member" for_each: "id" where: "id = $each" }"#),
        rpc(
            "GetPair",
            "Id",
            "Pair",
            r#"transact: { step: { name: "member" get: { entity: "Member" } } step: { name: "ticket" get: { entity: "Ticket" } } }"#,
        ),
        rpc("ListQueue", "Queue", "Tickets", r#"query: { entity: "Ticket" index: "by-queue" }"#),
        rpc("ScanPlans", "Page", "Plans", r#"scan: { entity: "Plan" }"#),
        rpc("Search", "Taste", "Tasty", r#"search: { entity: "Member" index: "by-taste" }"#),
    ];
    let ticket = item("TICKET#m0", "TICKET", json!({"tenant": "acme", "QueuePK": "T#acme#QUEUE#q", "QueueSK": "m0"}));
    let seed =
        |setup: Setup| setup.config("feed.invalidate_cache = true").seed("club", json!([legacy_member("m0"), ticket]));
    let club = serving(&["GetMember", "ListTeam"], &reads.concat(), seed).await;
    for (method, request) in [
        ("GetMember", json!({"id": "m0"})),
        ("GetMembers", json!({"id": ["m0", "m1"]})),
        ("GetPair", json!({"id": "m0"})),
        ("ListTeam", json!({"team": "red"})),
        ("ListQueue", json!({"queue": "q"})),
        ("ScanPlans", json!({})),
        ("Search", json!({"taste": [1, 0]})),
    ] {
        club.user("acme", "ann").call(method, request).await.ok();
    }
    leadkey_tests::eventually("the stream to be read", async || (club.proxy().count("GetRecords") > 0).then_some(()))
        .await;
    assert_eq!(used(&club), allowed(&policy(&club, &[])));
}

#[tokio::test]
async fn the_policy_for_writes_allows_exactly_what_they_send() {
    let more = [
        rpc("DeleteTicket", "Id", "google.protobuf.Empty", r#"delete: { entity: "Ticket" }"#),
        rpc(
            "DeleteTickets",
            "Ids",
            "Outcomes",
            r#"batch_write: { step: { delete: { entity: "Ticket" for_each: "id" where: "id = $each" } } }"#,
        ),
        rpc(
            "CreateMembers",
            "Tasty",
            "google.protobuf.Empty",
            r#"transact: { step: { create: { entity: "Member" for_each: "members" } } } max_write_units: 99"#,
        ),
    ];
    let club = serving(&["CreateMember", "UpdateMember", "CreateTicket"], &more.concat(), |setup| setup).await;
    let ann = club.user("acme", "ann");
    for _ in 0..2 {
        ann.with_idempotency_key("0").call("DeleteTickets", json!({"id": ["x"]})).await.ok();
    }
    ann.call("CreateMember", json!({"id": "a", "email": "a"})).await.ok();
    ann.with_idempotency_key("1").call("UpdateMember", json!({"member": {"id": "a", "email": "b"}})).await.ok();
    ann.with_idempotency_key("2")
        .call("UpdateMember", json!({"member": {"id": "nobody", "email": "b"}}))
        .await
        .refused("NOT_FOUND");
    put(&club, member("acme", "a", json!({}))).await;
    ann.call("CreateMember", json!({"id": "b", "email": "b"})).await.ok();
    ann.call("CreateMembers", json!({"members": [{"id": "c", "email": "c"}, {"id": "d", "email": "d"}]})).await.ok();
    ann.call("CreateMembers", json!({"members": [{"id": "e", "email": "e"}]})).await.ok();
    ann.call("CreateTicket", json!({"id": "1"})).await.ok();
    ann.call("DeleteTicket", json!({"id": "1"})).await.ok();
    assert_eq!(used(&club), allowed(&policy(&club, &[])));
}

#[tokio::test]
async fn the_policy_for_commands_allows_what_they_send() {
    let same = |id: &str, email: &str| member("acme", id, json!({"email": email, "name": id, "team": "red"}));
    let club = club(Backend::Proxied).seed("club", json!([same("a", "1"), same("b", "1"), same("c", "2")])).deploy();
    club.reconfigure("provision.stream = true");
    club.run(&["table", "apply"]).ok();
    club.run(&["backfill"]).failed(&[]);
    put(&club, same("c", "")).await;
    put(&club, same("d", "2")).await;
    club.run(&["audit"]).failed(&[]);
    club.run(&["backfill"]).failed(&[]);
    club.run(&["tenant", "export", "acme", "--to", club.path("export").to_str().unwrap()]).ok();
    club.run(&["tenant", "erase", "acme", "--confirm", "acme"]).ok();
    let (used, allowed) = (used(&club), allowed(&policy(&club, &["--for", "commands"])));
    assert_eq!(Vec::from_iter(used.difference(&allowed)), [""; 0]);
    assert!(used.contains("ConditionCheckItem club") && !allowed.iter().any(|it| it.starts_with("DeleteTable")));

    club.write("schema.proto", include_str!("club.proto").replace(r#"unique: "email""#, ""));
    let later = self::allowed(&policy(&club, &["--for", "commands"]));
    for action in ["DescribeTable", "DescribeTimeToLive", "Scan", "DeleteItem"] {
        assert!(later.contains(&format!("{action} club_uniques")), "{action}");
    }
}

/// Whether the policy allows the action on this partition of the control table.
fn allows_record(policy: &Value, action: &str, partition: &str) -> bool {
    policy["Statement"].as_array().unwrap().iter().any(|statement| {
        let mut keys =
            statement["Condition"]["ForAllValues:StringLike"]["dynamodb:LeadingKeys"].as_array().into_iter().flatten();
        statement["Resource"] == json!([format!("{TABLES}leadkey_control")])
            && statement["Action"].as_array().unwrap().contains(&format!("dynamodb:{action}").into())
            && keys.any(|key| partition.starts_with(key.as_str().unwrap().strip_suffix('*').unwrap()))
    })
}

#[tokio::test]
async fn each_role_reaches_the_records_that_it_needs_and_only_commands_give_orders() {
    let check = |club: &Deployment, policy: &Value| {
        let requests = club.proxy().requests("control");
        assert!(requests.len() > 5);
        for Request { operation, body, .. } in requests {
            if operation == "Scan" {
                let counts = json!({"StringEquals": {"dynamodb:Select": body["Select"]}});
                let mut statements = policy["Statement"].as_array().unwrap().iter();
                assert!(allowed(policy).contains("Scan club") || statements.any(|it| it["Condition"] == counts));
                continue;
            }
            let parts = body["TransactItems"].as_array().into_iter().flatten().flat_map(|it| it.as_object().unwrap());
            let parts = parts.map(|(verb, part)| (format!("{verb}Item"), part));
            for (action, part) in parts.chain(body.get("TableName").map(|_| (operation.clone(), &body))) {
                let text = part.to_string();
                let partition = text.split('"').find(|word| word.contains("#club#")).unwrap();
                assert!(allows_record(policy, &action, partition), "{action} on {partition}");
            }
        }
        club.proxy().reset_counts();
    };
    let mut club = club(Backend::Proxied).start().await;
    club.stop().await;
    let of_sidecar = policy(&club, &[]);
    check(&club, &of_sidecar);
    for command in [&["status"][..], &["backfill"], &["tenant", "erase", "acme", "--confirm", "acme"]] {
        club.run(command).ok();
    }
    check(&club, &policy(&club, &["--for", "commands"]));
    assert!(
        !allows_record(&of_sidecar, "PutItem", "orders#club#1")
            && !allows_record(&of_sidecar, "Query", "state#clubs#1")
    );
}

#[test]
fn with_a_tenant_role_the_sidecars_own_cannot_reach_items() {
    let role = "arn:aws:iam::123456789012:role/tenant";
    let config = format!(
        "backend.tenant_role = '{role}'\ntables.club = 'club-{{tenant}}'\nprovision.kms_keys = ['{}']",
        settings::KEY
    );
    let club = club(Backend::Dynoxide).config(&config).write();
    let own = [
        "DescribeTable club-*",
        "DescribeTable leadkey_receipts",
        "DescribeTimeToLive leadkey_receipts",
        &format!("kms:Decrypt {}", settings::KEY),
        &format!("sts:AssumeRole {role}"),
    ];
    assert_eq!(Vec::from_iter(allowed(&policy(&club, &[]))), own);
    let of_tenants = allowed(&policy(&club, &["--for", "tenant-role", "--account", "123456789012"]));
    assert!(
        of_tenants.contains("Query arn:aws:dynamodb:us-east-1:123456789012:table/club-*/index/by-team"),
        "{of_tenants:?}"
    );
    assert!(!of_tenants.iter().any(|it| it.starts_with("Scan")));
    club.run(&["table", "iam", "--account", "me"]).failed(&["12 digits"]);
}

#[test]
fn commands_may_turn_on_expiry_and_make_a_witness_in_every_region_of_a_table() {
    let resources = |provision: &str, action: &str| {
        let notes = Setup::new(Backend::Dynoxide).schema(PLAIN).config(provision).write();
        allowed(&policy(&notes, &["--for", "commands"])).iter().filter(|it| it.starts_with(action)).count()
    };
    let regions = "regions = ['us-east-1', 'us-east-2']";
    // The third is the control table.
    assert_eq!(resources(&format!("[provision.tables.leadkey_receipts]\n{regions}"), "UpdateTimeToLive"), 3);
    let strong = format!("[provision.tables.notes]\n{regions}\nconsistency = 'strong'\nwitness = 'us-west-2'");
    assert_eq!(resources(&strong, "CreateGlobalTableWitness"), 3);
}

#[test]
fn objects_are_allowed_under_their_prefix_alone() {
    let schema =
        PLAIN.replace("text = 2", r#"text = 2 [(leadkey.v1.field).large = { max_size: "1MB" offload_above: "1KB" }]"#);
    let notes =
        Setup::new(Backend::Dynoxide).schema(&schema).config("large = { bucket = 'notes', prefix = 'prod' }").write();
    let of_s3 = Vec::from_iter(allowed(&policy(&notes, &[])).into_iter().filter(|it| it.starts_with("s3:")));
    let objects = |action| format!("s3:{action}Object arn:aws:s3:::notes/prod/*");
    assert_eq!(of_s3, [objects("Delete"), objects("Get"), "s3:ListBucket arn:aws:s3:::notes".into(), objects("Put")]);
}
