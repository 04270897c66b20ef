//! `backup`, `restore`, `export`, `load` and `partitions` on the real binary.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use leadkey_engine::Remote;
use leadkey_store::{Error, Item, Store};
use leadkey_tests::{Backend, Deployment, Dev, Setup, Sidecar, leadkey, on_each_backend, run};
use serde_json::{Value, json};

use super::fixture::{eventually, files, noise, scan_all};

const LEDGER: &str = include_str!("ledger.proto");

fn ledger(backend: Backend) -> Setup {
    Setup::new(backend).schema(LEDGER)
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

async fn put(sidecar: &Sidecar, id: &str) {
    sidecar.user("t", "ann").call("PutAccount", json!({"account": {"id": id, "branch": "north"}})).await.ok();
}

/// The items of a sidecar's table, read beside it.
async fn items(sidecar: &Sidecar, index: Option<&str>) -> Vec<Item> {
    let store: Box<dyn Store> = match sidecar.backend {
        Backend::Engine => Box::new(Remote::new(sidecar.path("data"))),
        _ => Box::new(sidecar.dynamodb()),
    };
    scan_all(&*store, "things", index).await.unwrap()
}

/// Serves what `restore` makes of these arguments, and gives its items.
async fn restored(source: &Deployment, arguments: &[&str]) -> Vec<Item> {
    let target = ledger(Backend::Engine).write();
    source.run(&[&["restore", "--to", text(&target.path("data"))], arguments].concat()).ok();
    items(&Sidecar::start(target).await, None).await
}

/// Over a page of items, with every type.
fn varied_items() -> Value {
    let item = |n| {
        json!({
            "pk": {"S": format!("t#{n}")}, "tag": {"S": "t#é\n\"😀"}, "Item": {"M": {"x": {"NULL": true}}},
            "exact": {"N": "-0.12345678901234567890123456789012345678"}, "bytes": {"B": "AP8="}, "flag": {"BOOL": false},
            "list": {"L": [{"S": ""}, {"SS": ["a", "b"]}, {"NS": ["1", "2"]}, {"BS": ["AA=="]}]},
            "pad": {"S": "x".repeat(20_000)},
        })
    };
    (0..60).map(item).collect()
}

#[tokio::test]
async fn a_serving_engine_is_backed_up_and_restored_to_the_backup_or_to_a_time() {
    let mut sidecar = ledger(Backend::Engine).start().await;
    put(&sidecar, "first").await;
    let (early, time) = (items(&sidecar, None).await, humantime::format_rfc3339_micros(SystemTime::now()).to_string());
    put(&sidecar, "second").await;
    let (backed_up, backup) = (items(&sidecar, None).await, sidecar.path("backup"));
    sidecar.run(&["backup", "--to", text(&backup)]).ok();
    put(&sidecar, "third").await;

    assert_eq!(restored(&sidecar, &["--from", text(&backup)]).await, backed_up);
    assert_eq!(restored(&sidecar, &["--from", text(&backup), "--at", &time]).await, early);
    assert_eq!(restored(&sidecar, &["--at", &time]).await, early);
    sidecar.kill();
    assert_eq!(restored(&sidecar, &[]).await.len(), 3);
}

#[tokio::test]
async fn a_backup_streams_through_a_pipe_and_restores_without_a_configuration() {
    let (source, target) =
        (ledger(Backend::Engine).seed("things", varied_items()).deploy(), ledger(Backend::Engine).write());
    let mut backup = source.command(&["backup", "--to", "-"]).stdout(std::process::Stdio::piped()).spawn().unwrap();
    run(leadkey()
        .args(["restore", "--from", "-", "--to", text(&target.path("data"))])
        .stdin(backup.stdout.take().unwrap()))
    .ok();
    assert!(backup.wait().unwrap().success());
    assert_eq!(items(&Sidecar::start(target).await, None).await.len(), 60);
}

#[test]
fn backup_and_restore_replace_nothing_and_name_what_is_wrong() {
    let deployment = ledger(Backend::Engine).deploy();
    let [data, new, secret] = ["data", "new", "secret"].map(|name| deployment.path(name));
    deployment.run(&["backup", "--to", text(&secret)]).failed(&["exists, and a backup replaces no file"]);
    deployment.run(&["restore", "--to", text(&data)]).failed(&["is not empty"]);
    deployment
        .run(&["restore", "--from", text(&secret), "--to", text(&new)])
        .failed(&["not written by `leadkey backup`"]);
    deployment.run(&["restore", "--at", "2020-01-01 10:00", "--to", text(&new)]).failed(&["a date, a time and a zone"]);
    deployment
        .run(&["restore", "--at", "2020-01-01T11:00:00+01:00", "--to", text(&new)])
        .failed(&["outside the history"]);
    deployment.run(&["restore", "--at", "1900-01-01T00:00:00Z", "--to", text(&new)]).failed(&["outside the history"]);
    ledger(Backend::Dynoxide).write().run(&["backup", "--to", text(&new)]).failed(&["embedded", "leadkey export"]);
    assert!(!new.exists());
}

on_each_backend! {
    async fn an_export_moves_a_table_to_the_engine_and_back(backend) {
        let source = ledger(backend).seed("things", varied_items()).start().await;
        let (engine, target) = (ledger(Backend::Engine).start().await, ledger(backend).start().await);
        for (from, to, segments) in [(&source, &engine, "1"), (&engine, &target, "3")] {
            let export = from.path("export");
            assert!(from.run(&["export", "--table", "things", "--segments", segments, "--to", text(&export)]).ok().contains("60 items"));
            assert!(to.run(&["load", "--table", "things", text(&export)]).ok().contains("60 items"));
        }
        let original = items(&source, None).await;
        assert!(original.len() == 60 && items(&target, None).await == original && items(&engine, Some("by-tag")).await == original);
    }
}

#[tokio::test]
async fn an_export_that_is_not_whole_loads_nothing() {
    let (source, target) =
        (ledger(Backend::Engine).seed("things", varied_items()).deploy(), ledger(Backend::Engine).start().await);
    let export = source.path("export");
    source.run(&["export", "--table", "things", "--segments", "2", "--to", text(&export)]).ok();
    let [_, data, list, summary] = &files(&export)[..] else { panic!("{:?}", files(&export)) };
    let edited =
        |path, from: &str, to: &str| Some(fs::read_to_string(path).unwrap().replacen(from, to, 1).into_bytes());
    let harms = [
        (data, None, "00001.json.gz"),
        (data, Some(Vec::new()), "does not match its checksum"),
        (list, fs::read_to_string(list).unwrap().lines().next().map(Vec::from), "and manifest-summary.json has 60"),
        (summary, None, "it is unfinished"),
        (summary, edited(summary, "DYNAMODB_JSON", "ION"), "its format is ION"),
        (summary, edited(summary, "FULL_EXPORT", "INCREMENTAL_EXPORT"), "only a full export"),
    ];
    for (path, contents, cause) in harms {
        let sound = fs::read(path).unwrap();
        contents.map_or_else(|| fs::remove_file(path), |contents| fs::write(path, contents)).unwrap();
        target.run(&["load", "--table", "things", text(&export)]).failed(&[cause]);
        fs::write(path, sound).unwrap();
    }
    assert_eq!(items(&target, None).await, []);
    source.run(&["export", "--table", "things", "--to", text(&export)]).ok();
    target.run(&["load", "--table", "things", text(&export)]).failed(&["it holds several"]);
    fs::write(list, edited(list, "\n", "\r\n\r\n").map(|lines| ["\u{feff}".as_bytes(), &lines].concat()).unwrap())
        .unwrap();
    assert!(target.run(&["load", "--table", "things", text(summary)]).ok().contains("60 items"));
}

#[tokio::test]
async fn an_index_is_added_to_a_serving_engine_by_table_apply() {
    let unindexed =
        String::from_iter(LEDGER.lines().filter(|line| !line.contains("by-tag")).map(|line| format!("{line}\n")));
    let sidecar = Setup::new(Backend::Engine).schema(&unindexed).seed("things", varied_items()).start().await;
    sidecar.write("schema.proto", LEDGER);
    assert!(sidecar.run(&["table", "apply"]).ok().contains("add index `by-tag`"));
    assert_eq!(items(&sidecar, Some("by-tag")).await.len(), 60);
}

#[tokio::test]
async fn a_throttled_key_is_logged_and_listed_as_hot() {
    let sidecar = ledger(Backend::Engine)
        .config("backend.simulation = { partition_write_units = 1, lost_replies = 0.0 }")
        .start()
        .await;
    let caller = sidecar.user("t", "ann");
    let calls = (0..20)
        .map(|_| caller.call("PutAccount", json!({"account": {"id": "2027-01-02", "notes": "x".repeat(50_000)}})));
    let replies = futures_util::future::join_all(calls).await;
    assert!(replies.iter().any(|reply| reply.outcome() == "THROTTLED"));
    let listing = sidecar.run(&["partitions"]).ok();
    assert_eq!(listing.matches(r#"{"pk":{"S":"t#2027-01-02"}}"#).count(), 1, "{listing}");
    assert!(!sidecar.logged("hot partition key: DynamoDB would throttle it").is_empty());
}

#[tokio::test]
async fn one_flag_turns_the_simulation_on_in_dev() {
    let dev = Dev::start(&["--simulate=7"]).await;
    let printed = dev.printed();
    let data =
        printed.split("seed 7. Hot keys: leadkey partitions --data \"").nth(1).unwrap().split('"').next().unwrap();
    let item = Item::from_iter([("PK", "2027-01-02".into()), ("SK", "large".into()), ("body", noise(400_000))]);
    eventually("a throttle", async || {
        let remote = Remote::new(data);
        let puts =
            futures_util::future::join_all((0..5).map(|_| remote.batch_put("shop", std::slice::from_ref(&item))));
        puts.await.iter().any(|put| matches!(put, Err(Error::Throttled { .. })))
    })
    .await;
    let listing = dev.run(&["partitions", "--json", "--data", data]).ok();
    assert!(listing.lines().any(|line| serde_json::from_str::<Value>(line).unwrap()["throttled"] != 0), "{listing}");
}

#[test]
fn simulated_limits_need_a_table_and_settings_their_range() {
    let check = |config: &str| ledger(Backend::Engine).config(config).write().run(&["check"]);
    check("backend.simulation.tables.thing = { read_units = 1, write_units = 1 }").failed(&["`thing`", "things"]);
    check("backend.memory_mb = 1").failed(&["`memory_mb` must be at least 32"]);
    check("backend.history = \"a day\"").failed(&["is not a duration"]);
}

#[test]
fn the_examples_of_the_backup_page_run() {
    let product = json!([{"PK": {"S": "p"}, "SK": {"S": "s"}}]);
    let [shop, other] =
        [Setup::shop(Backend::Engine).seed("shop", product), Setup::shop(Backend::Engine)].map(Setup::deploy);
    let now = humantime::format_rfc3339_micros(SystemTime::now()).to_string();
    let examples = crate::docs::blocks("docs/backup.md", "sh").concat();
    let examples =
        examples.replace("2027-01-02T10:30:00Z", &now).replace("other.toml", text(&other.path("leadkey.toml")));
    let run_line = |line: &str| run(leadkey().current_dir(shop.path("")).args(line.split(' ').skip(1))).ok();
    let printed = String::from_iter(examples.lines().filter(|line| !line.is_empty()).map(run_line));
    assert!(printed.matches("Restored").count() == 2 && printed.contains("Loaded 1 items"), "{printed}");
}

#[tokio::test]
async fn a_failed_write_to_disk_stops_writes_and_loses_nothing() {
    let deployment = ledger(Backend::Engine).deploy();
    // Files may grow only so far, and the signal for that is ignored, so that the journal's write fails.
    let serve = deployment.command(&["serve"]);
    let mut limited = std::process::Command::new("sh");
    limited
        .args(["-c", "trap '' XFSZ; ulimit -f 1000; exec \"$@\"", "sh"])
        .arg(serve.get_program())
        .args(serve.get_args());
    limited.env_clear().envs(leadkey_tests::aws_environment("http://127.0.0.1:9")).stderr(std::process::Stdio::null());
    let (mut server, remote) = (leadkey_tests::Process::spawn(&mut limited), Remote::new(deployment.path("data")));
    eventually("it serves", async || remote.partitions().await.is_ok()).await;
    let put = async |n: usize| {
        let item = Item::from_iter([("pk", n.to_string().as_str().into()), ("body", noise(30_000))]);
        remote.batch_put("things", &[item]).await
    };
    let mut acknowledged = 0;
    let failure = loop {
        let Err(failure) = put(acknowledged).await else {
            acknowledged += 1;
            assert!(acknowledged < 100);
            continue;
        };
        break failure;
    };
    assert!(matches!(&failure, Error::Unknown(reason) if reason.contains("File too large")), "{failure}");
    assert!(matches!(put(100).await, Err(Error::Failed(reason)) if reason.contains("restart")));
    assert_eq!(scan_all(&remote, "things", None).await.unwrap().len(), acknowledged);
    assert_eq!(restored(&deployment, &[]).await.len(), acknowledged);
    server.kill();
    assert_eq!(items(&Sidecar::start(deployment).await, None).await.len(), acknowledged);
}

#[tokio::test]
async fn a_command_on_a_stopped_engine_forgets_no_history_and_no_expired_item() {
    let schema = include_str!("../patterns/forms.proto");
    let mut sidecar = Setup::new(Backend::Engine).schema(schema).start().await;
    let (ann, now) = (sidecar.user("t", "ann"), || humantime::format_rfc3339_micros(SystemTime::now()).to_string());
    ann.call("Put", json!({"id": "a", "expiry": now()})).await.ok();
    let before_b = now();
    ann.call("Put", json!({"id": "b"})).await.ok();
    sidecar.stop().await;
    sidecar.reconfigure("backend.history = '1s'");
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;

    sidecar.run(&["audit"]).ok();
    assert!(sidecar.run(&["export", "--table", "app", "--to", text(&sidecar.path("out"))]).ok().contains("2 items"));
    sidecar.run(&["restore", "--at", &before_b, "--to", text(&sidecar.path("restored"))]).ok();
}
