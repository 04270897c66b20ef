use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use leadkey_grpc::client;
use leadkey_tests::{Backend, Setup, Sidecar, repository};
use serde::Deserialize;
use serde_json::json;

use super::{Folder, list, parsed, text};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    /// Edits that both schemas have.
    #[serde(default)]
    given: Vec<String>,
    edits: Vec<String>,
    #[serde(default)]
    finds: BTreeSet<String>,
    #[serde(default)]
    says: String,
}

fn fixture(name: &str) -> String {
    fs::read_to_string(repository().join("tests/e2e/design").join(name)).unwrap()
}

fn cases() -> BTreeMap<String, Case> {
    toml::from_str(&fixture("changes.toml")).unwrap()
}

fn edited(deployed: &str, edits: &[String]) -> String {
    edits.chunks(2).fold(deployed.to_owned(), |schema, edit| {
        assert!(schema.contains(&edit[0]), "{edit:?}");
        schema.replace(&edit[0], &edit[1])
    })
}

/// What is wrong with the verdict on a case.
fn fault(deployed: &str, Case { given, edits, finds, says }: &Case) -> Option<String> {
    let deployed = &edited(deployed, given);
    let edited = edited(deployed, edits);
    let folder = Folder::with(&[("deployed.proto", deployed), ("new.proto", &edited)]);
    let output = folder.run("check new.proto --against deployed.proto --json");
    let verdict = parsed(&output.stdout);
    let findings = list(&verdict, "findings").iter().filter(|finding| finding["level"] != "warning");
    let found = BTreeSet::from_iter(findings.clone().map(|finding| text(finding, "name").to_owned()));
    let words = String::from_iter(findings.flat_map(|it| ["file", "message", "hint"].map(|part| text(it, part))));
    let is_safe = finds.iter().all(|name| ["behaviour", "held-back", "table-apply", "backfill"].contains(&&**name));
    (found != *finds || !words.contains(says) || output.code != Some(i32::from(!is_safe))).then_some(output.stdout)
}

#[test]
fn each_kind_of_change_is_passed_or_refused() {
    let cases = cases();
    let deployed = fixture("deployed.proto");
    let faults = cases.iter().filter_map(|(name, case)| Some(format!("{name}: {}", fault(&deployed, case)?)));
    let faults = String::from_iter(faults);
    assert!(faults.is_empty(), "{faults}");
}

/// The bytes that each request, given as its path and bytes, is answered with.
async fn answers(sidecar: &Sidecar, requests: &[(String, bytes::Bytes)]) -> Vec<Result<bytes::Bytes, String>> {
    let token = sidecar.issuer.sign(json!({"tenant_id": "acme", "sub": "ann", "scope": "hr"}));
    let (metadata, mut answers) = ([("authorization".to_owned(), format!("Bearer {token}"))], Vec::new());
    for (path, request) in requests {
        let answer = sidecar.client().call(path, request.clone(), &metadata).await.unwrap();
        answers.push(answer.result.map_err(|status| status.message().to_owned()));
    }
    answers
}

#[tokio::test]
async fn after_a_change_that_passes_old_stubs_get_the_same_answers_from_old_items() {
    let deployed = fixture("deployed.proto");
    let mut sidecar = Setup::new(Backend::Engine).schema(&deployed).start().await;
    let ann = sidecar.user("acme", "ann");
    let contact =
        json!({"team": "t", "id": "1", "email": "a@b", "stage": "LEAD", "score": 3, "phone": "5", "salary": "9"});
    ann.call("crm.Crm/Create", contact).await.ok();
    let more =
        json!({"contact": {"team": "t", "id": "1", "address": {"city": "York"}, "seen": "2030-01-02T03:04:05Z"}});
    ann.call("crm.Crm/Update", more).await.ok();
    let encoded = |(name, request): (&str, &str)| {
        let method = ann.method(name);
        (client::path_of(&method), client::encode(method.input(), request).unwrap())
    };
    let reads = [
        ("crm.Crm/Get", r#"{"team": "t", "id": "1"}"#),
        ("crm.Crm/ListTeam", r#"{"team": "t", "phone": "5"}"#),
        ("crm.Crm/ListStage", r#"{"stage": "LEAD"}"#),
    ];
    let requests = reads.map(encoded);
    let before = answers(&sidecar, &requests).await;
    assert!(before.iter().all(|answer| answer.as_ref().is_ok_and(|bytes| !bytes.is_empty())), "{before:?}");
    let is_note = |name: &String| ["behaviour", "held-back"].contains(&name.as_str());
    for (name, case) in cases().iter().filter(|(_, case)| case.given.is_empty() && case.finds.iter().all(is_note)) {
        // Going from one case to the next can be a break, so each has a record of its own.
        sidecar.write("schema.proto", edited(&deployed, &case.edits));
        sidecar.reconfigure(&format!("tables.leadkey_control = '{name}'"));
        sidecar.reload().await.unwrap();
        assert_eq!(answers(&sidecar, &requests).await, before, "{name}");
    }
}

#[test]
fn no_schema_differs_from_itself() {
    for schema in ["examples", "tests/e2e/patterns", "tests/models"].into_iter().flat_map(super::schemas_in) {
        let source = fs::read_to_string(&schema).unwrap();
        let folder = Folder::with(&[("old.proto", &source), ("new.proto", &source)]);
        let verdict = parsed(&folder.run("check new.proto --against old.proto --json").ok());
        assert!(list(&verdict, "findings").iter().all(|it| it["level"] == "warning"), "{schema:?}: {verdict:#}");
    }
}

const NOTE: &str = r#"syntax = "proto3"; package notes; import "leadkey/v1/options.proto";
    option (leadkey.v1.table) = { name: "notes" partition_key: "id" };
    message Note { option (leadkey.v1.entity) = { key: { partition: "{$tenant}#{title}" } }; string title = 1; }"#;
const SERVICE: &str = r#"syntax = "proto3"; package notes; import "leadkey/v1/options.proto"; import "types/note.proto";
    service Notes { rpc Open(Note) returns (Note) { option (leadkey.v1.pattern) = { get: { entity: "Note" } }; } }"#;

#[test]
fn a_checkout_resolves_imports_in_its_own_tree() {
    let rekeyed = NOTE.replace("#{title}", "#NOTE#{title}");
    for (types, include) in [("api", ""), ("common", " -I common")] {
        let folder = Folder::with(&[("api/notes.proto", SERVICE), ("old/api/notes.proto", SERVICE)]);
        folder.write(&format!("old/{types}/types/note.proto"), NOTE);
        folder.write(&format!("{types}/types/note.proto"), &rekeyed);
        let check = format!("check api/notes.proto --against old/api/notes.proto{include}");
        folder.run(&check).failed(&["error[orphans-items:Note]", "note.proto:3", "1 change is not safe"]);
        folder.run(&format!("{check} --accept orphans-items:Notes")).failed(&["nothing named", "not safe"]);
        folder.run(&format!("{check} --accept orphans-items:Note")).ok();
        folder.write(&format!("{types}/types/note.proto"), NOTE);
        let output = folder.run(&check);
        assert_eq!((&*output.stderr, output.stdout.lines().last()), ("", Some("The change is safe to roll out.")));
    }
}

#[test]
fn what_cannot_be_compared_is_said() {
    let folder = Folder::with(&[("new.proto", SERVICE), ("old.proto", SERVICE), ("types/note.proto", NOTE)]);
    assert!(folder.run("check new.proto --against old.proto").stderr.contains("note.proto: note[not-compared]"));
    folder.write("old.proto", "");
    folder.run("check new.proto --against old.proto").failed(&["old schema", "is the file empty"]);
    folder.run("check old.proto").failed(&["is the file empty"]);
    folder.write("old.proto", "message {");
    folder.run("check new.proto --against old.proto").failed(&["the old schema does not load", "old.proto:1"]);
}

#[test]
fn tables_are_compared_by_their_deployed_names() {
    let config = |tables: &str| format!("schema.files = ['notes.proto']\ntables = {{ {tables} }}");
    let renamed = NOTE.replace("name: \"notes\"", "name: \"memos\"");
    let folder = Folder::with(&[("notes.proto", SERVICE), ("types/note.proto", &renamed)]);
    folder.write("old/notes.proto", SERVICE);
    folder.write("old/types/note.proto", NOTE);
    folder.write("old/leadkey.toml", config("notes = 'prod-notes'"));
    folder.write("leadkey.toml", config("memos = 'prod-notes'"));
    folder.run("check --config leadkey.toml --against old/leadkey.toml").ok();
    folder.write("leadkey.toml", config("memos = 'prod-memos'"));
    folder.run("check --config leadkey.toml --against old/leadkey.toml").failed(&["are in table `prod-notes`"]);
}

#[test]
fn receipts_that_are_left_behind_are_noticed() {
    let config = |table: &str| format!("schema.files = ['crm.proto']\ntables.leadkey_receipts = '{table}'");
    let folder = Folder::with(&[("crm.proto", &fixture("deployed.proto"))]);
    folder.write("old.toml", config("old-receipts"));
    folder.write("new.toml", config("new-receipts"));
    folder.run("check --config new.toml --against old.toml").failed(&["the receipts are in `old-receipts`"]);
}

/// Each level of nesting doubled the memory that comparing took.
#[test]
fn a_long_sum_is_compared() {
    let sum = format!("'WON', score = {}", [":points"; 60].join(" + "));
    let schema = fixture("deployed.proto").replace("'WON' ADD score :points", &sum);
    let deployment = Setup::new(Backend::Engine).schema(&schema).file("old.proto", &schema).capped().write();
    let old = deployment.path("old.proto");
    assert!(deployment.run(&["check", "--against", old.to_str().unwrap()]).ok().contains("safe to roll out"));
}
