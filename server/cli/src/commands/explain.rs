use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Error, Result, bail, ensure};
use leadkey_auth::{DevIssuer, Sealer};
use leadkey_explain::{Explanation, Request};
use leadkey_gateway::Gateway;
use leadkey_grpc::client;
use leadkey_store::limits::ITEM_BYTES;

use super::dev;
use crate::config::{Backend, Config, ConfigFile};
use crate::project::Project;
use crate::wiring::Wiring;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    call: super::request::Arguments,
    #[command(flatten)]
    caller: super::token::Identity,
    #[command(flatten)]
    file: ConfigFile,
    /// A file of the schema, in place of a configuration; repeat it for more
    #[arg(long = "schema", short = 's', value_name = "FILE.proto", conflicts_with = "config")]
    files: Vec<PathBuf>,
    /// A folder to resolve imports from
    #[arg(long, short = 'I', value_name = "FOLDER", requires = "files")]
    include: Vec<PathBuf>,
    /// Suppose that the table holds these items, in DynamoDB JSON [default: that it is empty]
    #[arg(long = "load", value_name = "TABLE=FILE", value_parser = dev::parse_load)]
    loads: Vec<(String, PathBuf)>,
    /// Suppose that the sidecar has seen items of this size [default: that it has just started]
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u32).range(1..=ITEM_BYTES as i64))]
    item_bytes: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let (configured, scratch) = (arguments.config()?, tempfile::Builder::new().prefix("leadkey-explain-").tempdir()?);
    // Only page tokens and sessions need the real secret, and a configuration can be explained without it.
    let sealer = Sealer::new(&configured.auth, &configured.base).unwrap_or_else(|_| Sealer::random());
    let mut wanted = arguments.caller.token_request();
    // A receipt's key depends on the issuer.
    let first_issuer = configured.auth.issuers.first().map_or(DevIssuer::NAME, |issuer| issuer.issuer.as_str());
    let name = wanted.claims.entry("iss").or_insert(first_issuer.into());
    let issuer = DevIssuer::posing_as(name.as_str().unwrap_or_default());

    let project = Project::load(stand_in(configured, scratch.path()), &mut Default::default())?;
    let method = arguments.call.method(project.schema.methods.iter().map(|it| it.descriptor.clone()).collect())?;
    let mut wiring = Wiring::new(&project, Some(&issuer)).await?;
    wiring.dev_sealer = Some(Arc::new(sealer));
    let gateway = Gateway::new(wiring.commit(&project, wiring.prepare(&project).await?)?.0);

    let mut metadata = arguments.call.headers.clone();
    let acts_for = metadata.iter().find(|(name, _)| name == "leadkey-tenant").map(|(_, tenant)| tenant.clone());
    let tenant = acts_for.or(wanted.tenant.clone());
    let token = dev::signer(issuer)(&gateway, wanted).map_err(Error::msg)?;
    metadata.push(("authorization".into(), format!("Bearer {token}")));
    let (name, json) = (client::path_of(&method).split_off(1), arguments.call.json()?);
    let request = Request::new(&gateway, &name, &json, &metadata).map_err(Error::from_boxed)?;

    if let Some(bytes) = arguments.item_bytes {
        gateway.expect_item_bytes(request.id, bytes as usize);
    }
    wiring.create_tables(&project, tenant.as_slice()).await?;
    let mut items = 0;
    for (table, file) in &arguments.loads {
        let owner = if project.names.is_per_tenant(project.names.logical(table)) { tenant.as_deref() } else { None };
        items += project.load_items(&wiring.backend, table, owner, file).await?;
    }
    let explanation = Explanation::on_stand_in(&gateway, items, &request).await.map_err(Error::from_boxed)?;
    wiring.close();
    super::print(if arguments.json { serde_json::to_string_pretty(&explanation)? } else { explanation.to_string() })?;
    match explanation.certain_refusal() {
        Some(refusal) => bail!("the call is refused with {}: {}", refusal.reason, refusal.message),
        None => Ok(()),
    }
}

impl Arguments {
    fn config(&self) -> Result<Config> {
        if self.files.is_empty() {
            let hint = "name the schema with --schema FILE.proto, or a configuration with --config";
            let has_environment = std::env::var_os("LEADKEY_SCHEMA__FILES").is_some();
            ensure!(self.file.config.is_some() || self.file.path().exists() || has_environment, hint);
            return self.file.read();
        }
        let mut config = Config::default();
        (config.schema.files, config.schema.include) = (self.files.clone(), self.include.clone());
        Ok(config)
    }
}

/// Takes only what decides the requests, so that no section, present or future, can make the call reach anything real.
fn stand_in(configured: Config, scratch: &Path) -> Config {
    let mut config = Config::default();
    (config.schema, config.tables, config.budget) = (configured.schema, configured.tables, configured.budget);
    config.budget.state_file = None;
    config.store = Some(Backend::Embedded(scratch.join("data"), Default::default()));
    config.base = scratch.into();
    config
}
