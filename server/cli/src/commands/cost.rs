use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Error, Result, anyhow, ensure};
use leadkey_cost as cost;
use leadkey_cost::{Collection, Mistake, Settings, Traffic};

use super::print;
use crate::config::{Backend, read_toml};
use crate::project::Project;
use crate::suggest::nearest;
use crate::versions::SchemaSource;

#[derive(clap::Args)]
pub struct Arguments {
    /// The sizes of the items, and how often each method is called
    #[arg(value_name = "TRAFFIC.toml")]
    traffic: PathBuf,
    #[command(flatten)]
    schema: SchemaSource,
    /// Print the bill as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(Arguments { traffic: path, schema, json }: Arguments) -> Result<()> {
    ensure!(
        path.extension().is_none_or(|extension| extension != "proto"),
        "the traffic file comes first: leadkey cost TRAFFIC.toml {}",
        path.display()
    );
    let traffic: Traffic = read_toml(&path)?;
    let Project { config, schema, .. } = schema.read()?;
    let schema = Arc::into_inner(schema).context("the schema is in use")?;
    let timing = config.large.timing(None).map_err(Error::msg)?;
    let collection = Collection { interval: timing.interval, retention: timing.retention };
    let poll_interval = match &config.store {
        Some(Backend::DynamoDb(settings)) => settings.streams_poll_interval,
        _ => leadkey_dynamodb::Settings::default().streams_poll_interval,
    };
    let settings = Settings {
        poll_interval,
        prices: &config.budget.prices,
        invalidates_cache: config.feed.invalidate_cache,
        collection,
    };
    let bill = cost::estimate(schema, &traffic, settings).map_err(|mistakes| {
        let lines = mistakes.into_iter().map(|mistake| format!("{}: {}", path.display(), describe(mistake)));
        anyhow!(Vec::from_iter(lines).join("\n       "))
    })?;
    if json { print(serde_json::to_string_pretty(&bill)?) } else { print(bill) }
}

fn describe(mistake: Mistake) -> String {
    match mistake {
        Mistake::Invalid(problem) => problem,
        Mistake::Unknown { section, name, known } => match nearest(&name, known.iter().map(String::as_str)) {
            Some(near) => format!("{section}: there is no `{name}`; did you mean `{near}`?"),
            None => {
                format!("{section}: there is no `{name}`; choose from: {}", known[..known.len().min(20)].join(", "))
            }
        },
    }
}
