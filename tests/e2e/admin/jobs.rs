//! What every long command has: a capacity limit, progress, and a checkpoint.

use std::fs;
use std::io::Read;
use std::num::NonZeroU32;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use leadkey_ops::{Job, Limits, Rate};
use leadkey_store::TableAdmin;
use leadkey_tests::{Fault, eventually};

use super::*;

const MEMBERS: usize = 300;

fn padded_members(count: usize) -> Value {
    let padded = |number| {
        let mut member = legacy_member(&format!("m{number}"));
        member["pad"] = json!({"S": "x".repeat(800)});
        member
    };
    (0..count).map(padded).collect()
}

fn checkpoints(club: &Deployment) -> Vec<PathBuf> {
    let files = fs::read_dir(club.path("state/leadkey")).into_iter().flatten().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|it| it == "checkpoint")).collect()
}

/// Kills the command, which `slowly` must keep from finishing, once it has a checkpoint.
async fn interrupt(club: &Deployment, command: &[&str], slowly: &[&str]) {
    let mut process = spawn(club, &[command, slowly].concat());
    eventually("a checkpoint", async || checkpoints(club).pop()).await;
    process.kill();
}

#[track_caller]
fn resume(club: &Deployment, command: &[&str]) -> Value {
    let summary = json_of(club, &[command, &["--resume"]].concat()).summary;
    assert_eq!((&summary["usage"]["resumed"], checkpoints(club)), (&json!(true), vec![]));
    summary
}

const SLOW_READS: [&str; 2] = ["--read-units-per-second", "4"];

#[tokio::test]
async fn a_killed_load_goes_on_from_its_checkpoint_unless_its_file_has_changed() {
    let club = club(Backend::Engine).deploy();
    let file = club.write("members.json", legacy_members(MEMBERS).to_string());
    let load = ["load", "--table", "club", file.to_str().unwrap()];
    interrupt(&club, &load, &["--write-units-per-second", "10"]).await;
    let summary = resume(&club, &load);
    assert!(
        summary["items"] == MEMBERS && summary["usage"]["write_units"].as_f64() < Some(MEMBERS as f64),
        "{summary}"
    );
    assert_eq!(items(&club, "club").await, sorted(legacy_members(MEMBERS).as_array().unwrap().clone()));

    interrupt(&club, &load, &["--write-units-per-second", "10"]).await;
    club.write("members.json", legacy_members(MEMBERS + 1).to_string());
    club.run(&[&load[..], &["--resume"]].concat()).failed(&["has changed since the load began"]);
    assert_eq!(json_of(&club, &load).summary["usage"]["write_units"], (MEMBERS + 1) as f64);
}

/// The resumed load skipped the items that the first had put, although the table might have been emptied since.
#[tokio::test]
async fn a_load_that_starts_over_is_not_resumed_from_an_earlier_one() {
    let club = club(Backend::Engine).deploy();
    let file = club.write("members.json", legacy_members(MEMBERS).to_string());
    let load = ["load", "--table", "club", file.to_str().unwrap()];
    interrupt(&club, &load, &["--write-units-per-second", "10"]).await;
    let aside = club.path("aside.json");
    fs::rename(&file, &aside).unwrap();
    club.run(&load).failed(&["cannot read"]);
    fs::rename(&aside, &file).unwrap();
    assert_eq!(json_of(&club, &[&load[..], &["--resume"]].concat()).summary["usage"]["resumed"], false);
}

#[test]
fn only_its_owner_can_open_an_export_or_a_sample() {
    let club = club(Backend::Engine).seed("club", legacy_members(2)).deploy();
    for (command, name) in [
        (&["export", "--table", "club", "--to"][..], "table"),
        (&["tenant", "export", "acme", "--to"], "tenant"),
        (&["import", "--table", "club", "--items"], "sample"),
    ] {
        let folder = club.path(name);
        fs::create_dir(&folder).unwrap();
        club.run(&[command, &[folder.to_str().unwrap()]].concat()).ok();
        let modes = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().metadata().unwrap().mode() & 0o077);
        assert_eq!(modes.max(), Some(0), "{name}");
    }
}

#[tokio::test]
async fn a_killed_export_is_finished_with_each_item_once() {
    let source = club(Backend::Engine).seed("club", padded_members(MEMBERS)).deploy();
    let folder = source.path("export");
    let to = folder.to_str().unwrap();
    for (command, within) in [(&["export", "--table", "club"][..], ""), (&["tenant", "export", "acme"], "club")] {
        let (command, target) = ([command, &["--to", to]].concat(), club(Backend::Engine).deploy());
        interrupt(&source, &command, &SLOW_READS).await;
        // As if it had been killed in the middle of a write.
        let written = crate::engine::fixture::files(&folder);
        written.iter().for_each(|path| fs::write(path, [fs::read(path).unwrap(), vec![7; 99]].concat()).unwrap());
        assert_eq!(resume(&source, &command)["items"], MEMBERS);
        let loaded = json_of(&target, &["load", "--table", "club", folder.join(within).to_str().unwrap()]);
        assert_eq!(loaded.summary["items"], MEMBERS);
        assert!(items(&target, "club").await == items(&source, "club").await);

        let mut text = String::new();
        for path in written {
            // This decoder stops after one member.
            flate2::read::GzDecoder::new(fs::File::open(path).unwrap()).read_to_string(&mut text).unwrap();
        }
        assert_eq!(text.lines().count(), MEMBERS);
        fs::remove_dir_all(&folder).unwrap();
    }
}

#[tokio::test]
async fn a_killed_audit_backfill_and_erase_each_go_on_to_the_right_end() {
    let club = club(Backend::Engine).seed("club", padded_members(MEMBERS)).deploy();
    interrupt(&club, &["audit"], &SLOW_READS).await;
    let audit = json_of(&club, &["audit", "--resume"]);
    assert_eq!(audit.summary["findings"], json!({"missing_index_key": MEMBERS, "missing_marker": MEMBERS}));
    assert!(audit.findings.len() < 2 * MEMBERS);

    interrupt(&club, &["backfill"], &SLOW_READS).await;
    assert_eq!(resume(&club, &["backfill"])["items"], MEMBERS);
    club.run(&["audit"]).ok();

    let erase = ["tenant", "erase", "acme", "--confirm", "acme"];
    interrupt(&club, &erase, &SLOW_READS).await;
    assert_eq!(resume(&club, &erase)["verified"], true);
    assert_eq!((items(&club, "club").await, items(&club, "club_uniques").await), (vec![], vec![]));
}

#[tokio::test]
async fn a_checkpoint_serves_only_its_own_job_and_replaces_no_other_file() {
    let club = club(Backend::Engine).seed("club", padded_members(MEMBERS)).deploy();
    interrupt(&club, &["audit"], &SLOW_READS).await;
    let (checkpoint, secret) = (checkpoints(&club).remove(0), club.path("secret"));
    club.run(&["backfill", "--resume", "--checkpoint", checkpoint.to_str().unwrap()]).failed(&["the command"]);
    club.run(&["audit", "--checkpoint", secret.to_str().unwrap()]).failed(&["it is not a checkpoint"]);
    club.write("schema.proto", include_str!("club.proto").replace("#TEAM#", "#SQUAD#"));
    club.run(&["audit", "--resume"]).failed(&["the schema was different"]);
    assert_eq!(json_of(&club, &["audit"]).findings.len(), 2 * MEMBERS);
    assert_eq!(json_of(&club, &["audit", "--resume"]).summary["usage"]["resumed"], false);
}

#[tokio::test]
async fn progress_goes_to_standard_error() {
    let club = club(Backend::Engine).seed("club", padded_members(MEMBERS)).deploy();
    let (log, mut command) =
        (club.path("log"), club.command(&[&["tenant", "erase", "acme"][..], &SLOW_READS].concat()));
    let _process = Process::spawn(command.stderr(fs::File::create(&log).unwrap()));
    eventually("progress", async || {
        fs::read_to_string(&log).unwrap().starts_with("counting in `club`: ").then_some(())
    })
    .await;
}

#[test]
fn throttles_lost_replies_and_partial_batches_are_ridden_out() {
    let club = club(Backend::Proxied).seed("club", legacy_members(20)).deploy();
    for (kind, fault) in [
        ("Scan", Fault::Throttle),
        ("Scan", Fault::ServerError),
        ("BatchGetItem", Fault::Unprocessed),
        ("UpdateItem", Fault::LostReply),
        ("UpdateItem", Fault::Conflict),
        ("PutItem", Fault::LostReply),
    ] {
        club.proxy().next(2, kind, fault);
    }
    club.run(&["backfill"]).ok();
    club.run(&["audit"]).ok();
}

#[test]
fn on_dynamodb_the_default_limit_is_a_share_of_each_tables_capacity() {
    let provision = "[provision.tables.club]\ncapacity = 'provisioned'\nread_units = 400\nwrite_units = 200\nindexes.by-team.write_units = 40";
    let club = club(Backend::Dynoxide).config(provision).seed("club", legacy_members(1)).deploy();
    let limits = |more: &[&str]| json_of(&club, &[&["backfill"], more].concat()).summary["usage"]["limits"].clone();
    let rates = |read: Value, write: Value| json!({"read_units_per_second": read, "write_units_per_second": write});
    assert_eq!(
        limits(&[]),
        json!({"club": rates(json!(100), json!(10)), "club_uniques": rates(json!(1000), json!(500))})
    );
    let given = limits(&["--read-units-per-second", "unlimited", "--write-units-per-second", "7"]);
    assert_eq!(given["club"], rates(Value::Null, json!(7)));
    club.run(&["audit", "--read-units-per-second", "0"]).failed(&["above 0"]);
}

/// The clock is the runtime's own, and moves only while the job waits.
#[tokio::test(start_paused = true)]
async fn at_no_moment_has_a_job_used_more_than_its_limit_allows() {
    const RATE: u32 = 20;
    let deployment = club(Backend::Engine).deploy();
    let file = deployment.write("members.json", padded_members(1000).to_string());
    let engine = leadkey_engine::Engine::open(deployment.path("data"), Default::default()).unwrap();
    let table = engine.describe_table("club").await.unwrap().unwrap();
    let rate = Some(Rate(NonZeroU32::new(RATE)));
    let job = || {
        let began = tokio::time::Instant::now();
        Job::new(&engine).limited(&engine, Limits { read: rate, write: rate }).reporting(move |progress| {
            // A second's worth in hand at the start, and a second's worth that a page may be larger than expected.
            let allowed = f64::from(RATE) * (began.elapsed().as_secs_f64() + 2.0);
            assert!(progress.read_units.max(progress.write_units) <= allowed, "{progress}, of {allowed}");
        })
    };
    let loading = job();
    leadkey_ops::load(&loading, &table, &file).await.unwrap();
    assert_eq!(loading.finish().unwrap().write_units, 1000.0);
    let exporting = job();
    leadkey_ops::export(&exporting, &table.name, &deployment.path("export"), NonZeroU32::MIN).await.unwrap();
    assert!(exporting.finish().unwrap().read_units > f64::from(10 * RATE));
}
