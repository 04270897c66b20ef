//! `leadkey dev --endpoint`, on an emulator that other code uses too.

use base64::prelude::{BASE64_STANDARD, Engine};
use leadkey_tests::{Dev, Port, Signal, http_client, leadkey, repository, run};

use super::foreign::{create_club, described, send};
use super::*;

const INDEX: &str = r#"index: { name: "by-name" partition_key: "NamePK" } ttl_attribute:"#;

fn command(deployment: &Deployment, endpoint: &str) -> std::process::Command {
    let mut command = leadkey();
    command.args(["dev", "--listen", "127.0.0.1:0", "--endpoint", endpoint]).arg(deployment.path("schema.proto"));
    command
}

fn example(name: &str) -> std::sync::Arc<Deployment> {
    let schema = std::fs::read_to_string(repository().join(format!("examples/{name}/{name}.proto"))).unwrap();
    Setup::new(Backend::Dynoxide).schema(&schema).write()
}

async fn start(deployment: &Deployment) -> Dev {
    Dev::spawn(&mut command(deployment, deployment.url().unwrap())).await
}

#[tokio::test]
async fn it_shares_items_with_other_code_and_leaves_that_codes_table_as_it_is() {
    let club = club(Backend::Proxied).write();
    create_club(&club).await;
    let (table, old) = (described(&club, "club").await, items(&club, "club").await);
    let closed = Port::reserve();
    let mut command = command(&club, club.url().unwrap());
    command.env("AWS_ACCESS_KEY_ID", "the-users-own").env("AWS_REGION", "eu-west-1").env("HTTP_PROXY", closed.url());
    let mut dev =
        Dev::spawn(command.env_remove("NO_PROXY").env_remove("no_proxy").arg("--data").arg(club.path("data"))).await;
    assert!(dev.printed().contains("in eu-west-1") && dev.printed().contains("created table `club_uniques`"));
    let console = http_client().get(dev.listening("console")).send().await.unwrap();
    assert_eq!(console.status(), 200);

    // On the engine, the start and this save would each write index keys onto the old item.
    club.write("schema.proto", include_str!("club.proto").replace("#TEAM#", "#SQUAD#"));
    dev.wait_for("reloaded").await;
    assert!(dev.printed().contains("not backfilled"));
    club.write("schema.proto", include_str!("club.proto").replace("ttl_attribute:", INDEX));
    dev.wait_for("changes only the tables that it created").await;
    assert!(dev.run(&["call", "GetMember", r#"{"id": "old"}"#]).ok().contains("old@example.com"));
    assert_eq!((described(&club, "club").await, items(&club, "club").await), (table, old));

    dev.run(&["call", "CreateMember", r#"{"id": "new", "name": "Ann", "email": "ann@example.com"}"#]).ok();
    dev.process.signal(Signal::INT);
    assert!(dev.process.wait().success());
    assert_eq!(items(&club, "club").await[0]["name"]["S"], "Ann");
    assert!(club.proxy().all_requests().iter().all(|request| request.access_key == "dummy"));
}

#[tokio::test]
async fn the_tables_that_it_creates_follow_the_schema_until_other_code_replaces_them() {
    let club = club(Backend::Dynoxide).write();
    let mut dev = start(&club).await;
    club.write("schema.proto", include_str!("club.proto").replace("ttl_attribute:", INDEX));
    dev.wait_for("reloaded").await;
    let [table, ttl] = described(&club, "club").await;
    assert_eq!(table["Table"]["GlobalSecondaryIndexes"].as_array().unwrap().len(), 3);
    assert_eq!(ttl["TimeToLiveDescription"]["AttributeName"], "expires");
    send(&club, "DeleteTable", json!({"TableName": "club"})).await;
    create_club(&club).await;
    club.write("schema.proto", include_str!("club.proto").replace("ttl_attribute:", INDEX) + "\n");
    dev.wait_for("changes only the tables that it created").await;
}

#[tokio::test]
#[ignore = "needs moto"]
async fn on_moto_it_finds_the_tables_of_the_region_that_it_is_given() {
    let club = club(Backend::Moto).write();
    create_club(&club).await;
    for (region, code) in [("us-east-1", 0), ("eu-west-1", 1)] {
        let dev = Dev::spawn(command(&club, club.url().unwrap()).args(["--region", region])).await;
        assert_eq!(dev.run(&["call", "GetMember", r#"{"id": "old"}"#]).code, Some(code));
    }
}

#[tokio::test]
async fn a_watch_shows_the_writes_of_other_code() {
    let tasks = example("tasks");
    let dev = start(&tasks).await;
    let since = humantime::format_rfc3339_seconds(std::time::SystemTime::now());
    let task = item("T#acme#PROJECT#web", "TASK#1", json!({"title": "Ship it"}));
    send(&tasks, "PutItem", json!({"TableName": "tasks", "Item": task})).await;
    let request = json!({"project": "web", "start_time": since.to_string()}).to_string();
    assert!(dev.run(&["call", "WatchTasks", &request, "--changes", "1"]).ok().contains("Ship it"));
}

#[tokio::test]
async fn another_codes_table_gets_no_stream_for_a_watch() {
    let tasks = example("tasks");
    tasks.write("unwatched.proto", PLAIN.replace(r#"name: "notes""#, r#"name: "tasks""#));
    Dev::start(&["--endpoint", tasks.url().unwrap(), tasks.path("unwatched.proto").to_str().unwrap()]).await;
    let table = described(&tasks, "tasks").await;
    assert!(start(&tasks).await.printed().contains("table `tasks` has no stream"));
    assert_eq!(described(&tasks, "tasks").await, table);
}

#[tokio::test]
async fn large_values_outlive_it_in_the_data_folder() {
    let files = example("files");
    let command = || command(&files, files.url().unwrap());
    run(&mut command()).failed(&["`offload_above`", "--data"]);
    let start = async || Dev::spawn(command().arg("--data").arg(files.path("kept"))).await;
    let content = BASE64_STANDARD.encode([7; 30_000]);
    let file = json!({"folder": "inbox", "name": "a", "content": content});
    start().await.run(&["call", "Upload", &file.to_string()]).ok();
    assert!(start().await.run(&["call", "Download", r#"{"folder": "inbox", "name": "a"}"#]).ok().contains(&content));
}

#[tokio::test]
async fn it_refuses_other_hosts_and_what_would_change_items() {
    let club = club(Backend::Proxied).write();
    let url = club.url().unwrap();
    // Were one of these accepted, it would reach this test's own proxy.
    for host in ["0.0.0.0", "localhost@0.0.0.0", "127.0.0.1:1@0.0.0.0"] {
        run(&mut command(&club, &url.replace("127.0.0.1", host))).failed(&["only an emulator on loopback"]);
    }
    run(&mut command(&club, url.trim_start_matches("http://"))).failed(&["such as http://127.0.0.1:8000"]);
    for option in ["--load=club=items.json", "--simulate"] {
        run(command(&club, url).arg(option)).failed(&["cannot be used with"]);
    }
    run(leadkey().args(["dev", "--endpoint", url])).failed(&["FILE.proto"]);
    assert_eq!(club.proxy().all_requests().len(), 0);

    let closed = Port::reserve();
    run(&mut command(&club, &closed.url())).failed(&[&format!("the emulator at {}", closed.url())]);
}
