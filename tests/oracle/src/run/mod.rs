//! Runs a batch of cases at once on one deployment, and compares what they answer and store.

mod concurrent;
mod connection;
mod sequential;
mod server;
mod table;
mod world;

use std::cell::Cell;
use std::path::PathBuf;

use futures_util::future::join_all;
use leadkey_tests::Backend;

use self::connection::Connection;
use self::sequential::{Run, history_for_variant, planted_for_variant};
use self::server::Server;
pub use self::world::{Answer, Verdict};
use crate::case::{Case, Variant};
use crate::finding::{Check, Finding};
use crate::generate::{self, Settings};
use crate::model::Model;
use crate::planted::stored;
use crate::site::Site;

#[derive(Debug, Clone)]
pub struct Options {
    pub backend: Backend,
    /// Without one, the `leadkey` that Cargo built beside this program.
    pub binary: Option<PathBuf>,
    /// More variables for the binary.
    pub environment: Vec<(String, String)>,
    pub settings: Settings,
}

#[derive(Debug, Default, Clone, Copy)]
pub struct Counts {
    /// Those of which any method loaded.
    pub schemas: u64,
    pub methods: u64,
    pub calls: u64,
}

/// Gives each finding with the position of its case. Cases get a history first if `is_new`.
pub async fn batch(options: &Options, cases: &mut [Case], is_new: bool, counts: &mut Counts) -> Vec<(usize, Finding)> {
    let mut server = Server::new(options);
    let mut findings = server.filter(cases);
    let mut items = Vec::new();
    for (slot, case) in cases.iter_mut().enumerate().filter(|(_, case)| !case.schema.methods.is_empty()) {
        if is_new {
            generate::add_history(case, options.settings);
        }
        items.extend(case.planted.iter().map(|item| stored(&case.schema, Site { slot, run: 0 }, item)));
        items.extend(planted_for_variant(case).iter().map(|item| stored(&case.schema, Site { slot, run: 1 }, item)));
        counts.schemas += 1;
        counts.methods += case.schema.methods.len() as u64;
    }
    if cases.iter().all(|case| case.history.is_empty()) {
        return findings;
    }
    server.start(cases, items, if options.settings.concurrent { 2 } else { 1 }).await;
    let calls = Cell::new(0);
    let trials = cases.iter().enumerate().map(|(slot, case)| {
        let link = |run| Connection {
            server: &server,
            schema: &case.schema,
            site: Site { slot, run },
            calls: &calls,
            message: Default::default(),
        };
        trial(case, [link(0), link(1)])
    });
    let trials = join_all(trials).await;
    counts.calls += calls.get();
    let table = server.finish().await;
    for (slot, (case, trial)) in cases.iter().zip(trials).enumerate() {
        let finding = match trial {
            Ok(models) => models.iter().enumerate().find_map(|(run, model)| {
                let planted = if run == 0 { case.planted.clone() } else { planted_for_variant(case) };
                table.check(case, Site { slot, run }, &planted, model)
            }),
            Err(finding) => Some(*finding),
        };
        findings.extend(finding.map(|finding| (slot, finding)));
    }
    findings
}

/// Gives the model's last state in each run.
async fn trial(case: &Case, links: [Connection<'_>; 2]) -> Result<Vec<Model>, Box<Finding>> {
    if case.schema.methods.is_empty() {
        return Ok(Vec::new());
    }
    if case.variant == Variant::Concurrent {
        return concurrent::run(&links[0], case).await.map_or(Ok(Vec::new()), |finding| Err(finding.into()));
    }
    let (planted, history) = (planted_for_variant(case), history_for_variant(case));
    let (plain, variant) = tokio::join!(
        sequential::run(&links[0], case, &case.planted, &case.history, &Variant::Plain),
        sequential::run(&links[1], case, &planted, &history, &case.variant),
    );
    match compare(case, &plain, &variant).or(plain.finding).or(variant.finding) {
        Some(finding) => Err(finding.into()),
        None => Ok(vec![plain.model, variant.model]),
    }
}

/// The checks that need no model. They use it only to pass etags back, and to leave out unspecified calls.
fn compare(case: &Case, plain: &Run, variant: &Run) -> Option<Finding> {
    if let Variant::Leaf(id, path) = &case.variant {
        let method = case.schema.methods.get(id)?;
        let was_applied =
            case.history.iter().zip(&plain.answers).any(|it| it.0.method == *id && matches!(it.1, Some(Ok(_))));
        // A history need not show the effect of a leaf. It should have if no step uses it, or if the model shows one.
        let should_differ =
            method.unused == Some((path.clone(), false)) || plain.finding.is_some() != variant.finding.is_some();
        let is_same = plain.answers.iter().zip(&variant.answers).all(|(plain, variant)| plain == variant);
        let detail = format!("leaving out `{path}` changes no answer");
        return (was_applied && should_differ && is_same)
            .then(|| Finding::of_schema(Check::Leaf, case, Some(*id), detail));
    }
    for (call, answers) in case.history.iter().zip(plain.answers.iter().zip(&variant.answers)) {
        match answers {
            (None, None) => {}
            // One run skipped a call, so their states may differ from here on.
            (None, _) | (_, None) => return None,
            (Some(_), Some(_)) if case.variant == Variant::Hidden && call.caller.has_scope => {}
            (Some(plain), Some(variant)) if plain == variant => {}
            (Some(plain), Some(variant)) => return Some(Finding::of_call(Check::Variant, case, call, plain, variant)),
        }
    }
    None
}
