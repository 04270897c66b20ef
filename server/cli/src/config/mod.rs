//! `leadkey.toml`. A section that belongs to another crate is that crate's `Settings`.

mod document;
mod sections;
mod wording;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use document::{Document, Problem};
use leadkey_auth as auth;
use leadkey_auth::file;
use leadkey_budget as budget;
use leadkey_cache as cache;
use leadkey_feed as feed;
use leadkey_grpc::{Address, Limits};
use leadkey_schema::Schema;
pub use sections::{Backend, DEFAULT_ADMIN, DEFAULT_GRPC, Emulator, Listen};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::telemetry::{logs, traces};

const DEFAULT_FILE: &str = "leadkey.toml";
/// Every other section is read once, at the start.
const RELOADED: [&str; 6] = ["schema", "tables", "provision", "auth", "budget", "feed"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub schema: sections::SchemaFiles,
    pub listen: Listen,
    pub limits: Limits,
    /// Listed so that a misspelling finds it. [`Backend::take`] reads it.
    #[serde(rename = "backend")]
    _backend: IgnoredAny,
    pub tables: BTreeMap<String, String>,
    pub provision: leadkey_ops::Provision,
    pub auth: auth::Settings,
    pub budget: budget::Settings,
    pub cache: cache::Settings,
    pub feed: feed::Settings,
    pub large: leadkey_blobs::Settings,
    pub control: leadkey_control::Settings,
    pub fleet: Option<leadkey_fleet::Settings>,
    pub log: logs::Settings,
    pub tracing: Option<traces::Settings>,
    pub shutdown: sections::Shutdown,

    #[serde(skip)]
    pub store: Option<Backend>,
    /// The folder that paths are relative to.
    #[serde(skip)]
    pub base: PathBuf,
    /// The sections that a reload does not apply, as they were written.
    #[serde(skip)]
    fixed: toml::Table,
}

#[derive(Clone, clap::Args)]
pub struct ConfigFile {
    /// The configuration [default: leadkey.toml if it exists, else the environment alone]
    #[arg(long, short, env = "LEADKEY_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl ConfigFile {
    pub fn path(&self) -> &Path {
        self.config.as_deref().unwrap_or(DEFAULT_FILE.as_ref())
    }

    fn exists(&self) -> bool {
        self.config.is_some() || self.path().exists()
    }

    pub fn read(&self) -> Result<Config> {
        let (config, name) = (self.read_without_schema()?, self.path().display());
        ensure!(self.exists() || !config.schema.files.is_empty(), "there is no {name} here: name a file with --config");
        ensure!(!config.schema.files.is_empty(), "{name}: schema.files is missing or empty: list the .proto files");
        Ok(config)
    }

    /// For a command that runs before there is one.
    pub fn read_without_schema(&self) -> Result<Config> {
        let path = self.path();
        let text = if self.exists() { read_text(path, file::SETTINGS_MB)? } else { String::new() };
        let mut config =
            Document::new(&path.display().to_string(), &text).with_environment()?.interpret(Config::interpret)?;
        config.resolve_paths(path.parent().unwrap_or(path));
        Ok(config)
    }
}

/// A TOML file other than the configuration, with errors in the same form.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let interpret = |root: DeTable<'_>| document::read(Spanned::new(0..0, DeValue::Table(root)));
    Document::new(&path.display().to_string(), &read_text(path, file::SETTINGS_MB)?).interpret(interpret)
}

pub fn read_text(path: &Path, most_mb: u64) -> Result<String> {
    file::read_text(path, most_mb).with_context(|| format!("cannot read {}", path.display()))
}

impl Config {
    fn interpret(mut root: DeTable<'_>) -> Result<Self, Problem> {
        let whole = |root| Spanned::new(0..0, DeValue::Table(root));
        let mut fixed: toml::Table = document::read(whole(root.clone()))?;
        fixed.retain(|section, _| !RELOADED.contains(&section));
        // Certificates are replaced; whether TLS is on is not.
        if let Some(tls) = fixed.get_mut("listen").and_then(|listen| listen.get_mut("tls")) {
            *tls = true.into();
        }
        let store = Backend::take(&mut root)?;
        Ok(Self { store, fixed, ..document::read(whole(root))? })
    }

    fn resolve_paths(&mut self, base: &Path) {
        let mut paths = Vec::from_iter(self.schema.files.iter_mut().chain(&mut self.schema.include));
        if let Address::Unix(path) = &mut self.listen.grpc {
            paths.push(path);
        }
        if let Some(tls) = &mut self.listen.tls {
            paths.extend([&mut tls.certificate, &mut tls.key].into_iter().chain(&mut tls.client_ca));
        }
        if let Some(Backend::Embedded(path, _)) = &mut self.store {
            paths.push(path);
        }
        paths.into_iter().for_each(|path| *path = base.join(&path));
        self.base = base.into();
    }

    pub fn backend(&self) -> Result<&Backend> {
        self.store.as_ref().context("the configuration has no [backend]: its `kind` is \"dynamodb\" or \"embedded\"")
    }

    /// The data directory and its settings, for a command that only the embedded engine has.
    pub fn embedded(&self, command: &str) -> Result<(&Path, &leadkey_engine::Settings)> {
        let Backend::Embedded(path, settings) = self.backend()? else {
            anyhow::bail!(
                "`{command}` is for the embedded engine; on DynamoDB use AWS's own tools, or `leadkey export`"
            );
        };
        Ok((path, settings))
    }

    /// The backend's Region, where the configuration names it.
    pub fn region(&self) -> Option<&str> {
        let Some(Backend::DynamoDb(settings)) = &self.store else { return None };
        settings.region.as_deref()
    }

    pub fn load_schema(&self) -> Result<Schema> {
        Ok(Schema::load(&self.schema.files, &self.schema.include)?)
    }

    /// The files that this names and a reload reads.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let tls = self.listen.tls.iter().flat_map(|tls| [&tls.certificate, &tls.key].into_iter().chain(&tls.client_ca));
        self.auth.files().map(|file| self.base.join(file)).chain(self.schema.files.iter().chain(tls).cloned())
    }

    /// The sections in which `newer` differs, and which a reload cannot apply.
    pub fn needs_restart<'a>(&'a self, newer: &'a Self) -> Vec<&'a str> {
        let sections = self.fixed.keys().chain(newer.fixed.keys().filter(|section| !self.fixed.contains_key(*section)));
        sections.filter(|section| self.fixed.get(*section) != newer.fixed.get(*section)).map(String::as_str).collect()
    }
}
