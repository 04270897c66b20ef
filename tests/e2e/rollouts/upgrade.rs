//! From a deployment that has no control table, and what the guide shows.

use super::*;
use crate::docs::{blocks, shell};

fn run_script(deployment: &Deployment, script: &str) -> String {
    let mut shell = shell(script);
    let environment = deployment.command(&[]);
    shell.envs(environment.get_envs().filter_map(|(name, value)| Some((name, value?))));
    leadkey_tests::run(shell.current_dir(deployment.path(""))).ok()
}

#[tokio::test]
async fn the_steps_of_the_changelog_upgrade_a_deployment_of_the_release() {
    let cloud = Cloud::new();
    let deployment = cloud.setup(&desk(INDEX)).write();
    deployment.run(&["table", "apply", "--table", "desk", "--table", "leadkey_receipts"]).ok();
    let item = json!({"PK": {"S": "T#acme#TICKETS"}, "SK": {"S": "TICKET#1"}, "owner": {"S": "ann"},
        "APK": {"S": "T#acme#ann"}, "ASK": {"S": "1"}});
    let items = deployment.write("items.json", json!([item]).to_string());
    deployment.run(&["load", "--table", "desk", items.to_str().unwrap()]).ok();
    deployment.run(&["serve"]).failed(&["`leadkey_control` does not exist", "leadkey table apply --own"]);

    run_script(&deployment, &blocks("CHANGELOG.md", "sh").concat());
    let desk = Sidecar::start(deployment).await;
    assert_eq!(ids(&owned(&desk).await.ok()), ["1"]);
    assert_eq!(status(&desk)["tables"][0]["unverified"], json!(["index:Ticket.ByOwner"]));
    desk.run(&["backfill"]).ok();
    assert_eq!(status(&desk)["tables"][0]["unverified"], json!([]));
}

#[tokio::test]
async fn the_guide_shows_what_status_prints() {
    let (cloud, _old) = Cloud::in_use().await;
    let new = cloud.start(INDEX).await;
    let printed = run_script(&new, &blocks("docs/schema-changes.md", "sh").concat());
    // Ids, names and ports differ.
    let words = |text: &str| {
        let fixed = text.split_whitespace().filter(|word| !word.contains(|it: char| it.is_ascii_digit() || it == '-'));
        Vec::from_iter(fixed).join(" ")
    };
    assert_eq!(words(&printed), words(&blocks("docs/schema-changes.md", "text").concat()));
}
