//! Logs on standard error: JSON for `serve`, text for people.

use std::io::{IsTerminal, stderr};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::Deserialize;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Logged at every level: the bound addresses, reloads and the stop.
pub const LIFECYCLE: &str = "leadkey::lifecycle";

static IS_JSON: AtomicBool = AtomicBool::new(false);

/// The `[log]` section.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub level: Level,
    pub format: Format,
}

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Text,
}

pub fn start(settings: &Settings) {
    let level = match settings.level {
        Level::Error => LevelFilter::ERROR,
        Level::Warn => LevelFilter::WARN,
        Level::Info => LevelFilter::INFO,
        Level::Debug => LevelFilter::DEBUG,
    };
    // Below `warn`, dependencies log headers and items, and so tokens and users' data.
    let filter = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("leadkey", level);
    let filter =
        filter.with_targets([LIFECYCLE, leadkey_gateway::audit::TARGET].map(|target| (target, LevelFilter::INFO)));
    let lines = tracing_subscriber::fmt::layer().with_writer(stderr).log_internal_errors(false);
    let lines = match settings.format {
        Format::Text => lines.with_ansi(stderr().is_terminal()).with_target(false).without_time().boxed(),
        Format::Json => {
            IS_JSON.store(true, Relaxed);
            // A panic's own message can quote the data that caused it.
            std::panic::set_hook(Box::new(|panic| {
                tracing::error!(target: LIFECYCLE, at = panic.location().map(ToString::to_string), "panicked");
            }));
            lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed()
        }
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
}

/// Why the command failed, in the form that whoever reads standard error expects.
pub fn report_fatal(error: &anyhow::Error) {
    if IS_JSON.load(Relaxed) {
        tracing::error!(target: LIFECYCLE, error = format!("{error:#}"), "failed");
    } else {
        let text = format!("{error:#}");
        eprintln!("error: {}", text.trim_start_matches("error: ").trim_end());
    }
}
