//! Start-up and the commands, at a small and a large size.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use leadkey_tests::{Backend, Deployment, Process};

use crate::data::{CACHED_GET, Data, TABLE, schema_with};
use crate::measure::{Bench, median};
use crate::report::{Goal, Report, figure};
use crate::rig::setup;

const COLUMNS: &[&str] = &["Command", "Small", "ms", "Large", "ms", "Target"];

/// Runs a command, and gives its milliseconds.
type Timer = fn(&Deployment) -> Result<f64>;

pub async fn run(bench: &Bench) -> Result<Report<'_>> {
    let mut report = Report::new(bench, "commands", COLUMNS);
    let schemas = [("Start to ready, DynamoDB", Backend::Dynoxide), ("Start to ready, engine", Backend::Engine)];
    for (name, backend) in schemas {
        if report.wants(name) {
            let [small, large] = by_methods(bench, backend, start).await?;
            let verdict = "small: ".to_owned() + &Goal::AtMost(100.0).verdict(small, "");
            report.row(name, ["200 methods".into(), figure(small), "2,000".into(), figure(large), verdict]);
        }
    }
    let reviews: [(_, Timer); 4] = [
        ("`check`", |deployment| timed(deployment, &["check"])),
        ("`check --against`", compare),
        ("`cost`", price),
        ("`explain`", |deployment| timed(deployment, &["explain", "CountView", r#"{"folder":"f","id":"a"}"#])),
    ];
    for (name, time) in reviews {
        if report.wants(name) {
            let [small, large] = by_methods(bench, Backend::Engine, time).await?;
            report.row(name, ["200 methods".into(), figure(small), "2,000".into(), figure(large), String::new()]);
        }
    }
    if report.wants("import, load, export, backup, restore") {
        let (small, large) = (by_items(bench, 2).await?, by_items(bench, 100).await?);
        for ((name, small), (_, large)) in small.into_iter().zip(large) {
            report.row(name, ["2,000 items".into(), figure(small), "100,000".into(), figure(large), String::new()]);
        }
    }
    Ok(report)
}

async fn by_methods(bench: &Bench, backend: Backend, time: Timer) -> Result<[f64; 2]> {
    let at = async |methods| {
        let deployment = setup(backend).file("schema.proto", schema_with(methods)).deploy();
        let runs = async { (0..bench.rounds).map(|_| time(&deployment)).collect::<Result<_>>() };
        bench.cores.start_server(runs).await?.map(median)
    };
    Ok([at(200).await?, at(2000).await?])
}

/// One run each, on the engine.
async fn by_items(bench: &Bench, docs_each: u64) -> Result<Vec<(&'static str, f64)>> {
    let deployment = setup(Backend::Engine).deploy();
    Data { docs_each, ..Data::STANDARD }.save(&deployment.path("docs.jsonl"))?;
    let path = |name| deployment.path(name).display().to_string();
    let commands = async {
        Ok(vec![
            ("`load`", timed(&deployment, &["load", "--table", TABLE, &path("docs.jsonl")])?),
            ("Start to ready, engine with data", start(&deployment)?),
            ("`export`", timed(&deployment, &["export", "--table", TABLE, "--to", &path("export")])?),
            ("`import`, sampling every item", timed(&deployment, &["import", "--table", TABLE, "--sample", "100000"])?),
            ("`backup`", timed(&deployment, &["backup", "--to", &path("backup")])?),
            ("`restore`", timed(&deployment, &["restore", "--from", &path("backup"), "--to", &path("restored")])?),
        ])
    };
    bench.cores.start_server(commands).await?
}

fn compare(deployment: &Deployment) -> Result<f64> {
    let old = deployment.write("old.proto", std::fs::read(deployment.path("schema.proto"))?);
    timed(deployment, &["check", "--against", &old.display().to_string()])
}

/// Every added method is made a write, which costs the most to price.
fn price(deployment: &Deployment) -> Result<f64> {
    let schema = std::fs::read_to_string(deployment.path("schema.proto"))?;
    let added = Vec::from_iter(schema.lines().filter_map(|line| line.strip_prefix("rpc ")?.split('(').next()));
    let traffic = String::from_iter(added.iter().map(|name| format!("methods.{name}.per_second = 1\n")));
    let traffic = deployment.write("traffic.toml", traffic + "entities.Doc.size = '1 KB'");
    let write = r#"update: { entity: "Doc" apply: "ADD views 1" }"#;
    let writes = schema
        .lines()
        .map(|line| line.replace(if line.starts_with("rpc ") { CACHED_GET } else { write }, write) + "\n");
    deployment.write("schema.proto", String::from_iter(writes));
    timed(deployment, &["cost", &traffic.display().to_string()])
}

fn timed(deployment: &Deployment, arguments: &[&str]) -> Result<f64> {
    let start = Instant::now();
    let output = deployment.run(arguments);
    ensure!(output.code == Some(0), "{arguments:?} failed: {}", output.stderr);
    Ok(start.elapsed().as_secs_f64() * 1e3)
}

fn start(deployment: &Deployment) -> Result<f64> {
    let (log, writer) = std::io::pipe()?;
    let start = Instant::now();
    let _sidecar =
        Process::spawn(deployment.command(&["serve"]).stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer));
    let ready = BufReader::new(log).lines().map_while(Result::ok).find(|line| line.contains(r#""message":"ready""#));
    ready.map(|_| start.elapsed().as_secs_f64() * 1e3).context("the sidecar ended before it was ready")
}
