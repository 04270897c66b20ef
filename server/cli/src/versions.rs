//! The schema that a command reviews, and the older one that it is compared with.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};
use leadkey_catalog::TableNames;
use leadkey_schema::Schema;

use crate::config::{Config, ConfigFile};
use crate::project::Project;

#[derive(clap::Args)]
pub struct SchemaSource {
    /// The schema [default: that of leadkey.toml]
    #[arg(value_name = "FILE.proto")]
    files: Vec<PathBuf>,
    /// A folder to resolve imports from
    #[arg(long, short = 'I', value_name = "FOLDER", requires = "files")]
    include: Vec<PathBuf>,
    /// Take the schema that this configuration names
    #[arg(long, short, value_name = "FILE", conflicts_with_all = ["files", "include"])]
    config: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct OldSchema {
    /// The deployed schema, or its leadkey.toml: fail on a change that orphans items or breaks callers. Repeat it for
    /// each file
    #[arg(long, value_name = "OLD.proto")]
    against: Vec<PathBuf>,
    /// A folder to resolve the old schema's imports from [default: the include folders, in the old schema's tree]
    #[arg(long, value_name = "FOLDER", requires = "against")]
    against_include: Vec<PathBuf>,
}

impl SchemaSource {
    pub fn read(&self) -> Result<Project> {
        match &self.config {
            Some(path) => configured(path),
            None if self.files.is_empty() => {
                let default = ConfigFile { config: None };
                ensure!(default.path().exists(), "name the schema's .proto files, or its configuration with --config");
                configured(default.path())
            }
            None => unconfigured(self.files.clone(), self.include.clone(), &Config::default()),
        }
    }
}

impl OldSchema {
    pub fn is_given(&self) -> bool {
        !self.against.is_empty()
    }

    pub fn read(&self, new: &Project) -> Result<Project> {
        let read = || match &self.against[..] {
            [only] if only.extension().is_some_and(|extension| extension == "toml") => configured(only),
            files => {
                let include = if self.against_include.is_empty() {
                    self.includes(&new.config)
                } else {
                    self.against_include.clone()
                };
                unconfigured(files.into(), include, &new.config)
            }
        };
        read().context("the old schema does not load")
    }

    /// Both trees use the same import names, so the new one's folders would hide every change in an imported file.
    fn includes(&self, new: &Config) -> Vec<PathBuf> {
        let real = |path: &PathBuf| path.canonicalize().ok();
        let old_file = self.against.first().and_then(real).unwrap_or_default();
        let new_files = Vec::from_iter(new.schema.files.iter().filter_map(real));
        let common =
            |new: &Path| old_file.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
        let roots = new_files.iter().max_by_key(|file| common(file)).and_then(|file| {
            let depth = common(file).max(1);
            file.ancestors().nth(depth).zip(old_file.ancestors().nth(depth))
        });
        let in_old_tree = |folder: &PathBuf| {
            let (new_root, old_root) = roots?;
            Some(old_root.join(real(folder)?.strip_prefix(new_root).ok()?))
        };
        // What the old tree lacks, such as vendored files that Git ignores, comes from the new one.
        let own = new.schema.include.iter().filter_map(in_old_tree);
        let beside = roots
            .into_iter()
            .flat_map(|(_, root)| old_file.ancestors().skip(1).take_while(move |it| it.starts_with(root)));
        own.chain(beside.map(PathBuf::from)).chain(new.schema.include.iter().cloned()).collect()
    }
}

fn configured(path: &Path) -> Result<Project> {
    Project::read(&ConfigFile { config: Some(path.into()) }, &mut Default::default())
}

/// Files on their own, which need no method. Their tables have the deployed names that `like` gives them.
fn unconfigured(files: Vec<PathBuf>, include: Vec<PathBuf>, like: &Config) -> Result<Project> {
    let schema = Schema::load(&files, &include)?;
    // As when `git show` failed into the file: anything would pass against it.
    ensure!(!schema.tables.is_empty(), "no table is declared: is the file empty, or is another one missing?");
    let mut config = Config::default();
    (config.schema.files, config.schema.include) = (files, include);
    let tables = schema.table_definitions();
    config.tables = like.tables.clone();
    config.tables.retain(|name, _| tables.iter().any(|table| table.name == name));
    let names = match config.tables.is_empty() {
        true => TableNames::default(),
        false => TableNames::new(&schema, &config.tables).map_err(Error::msg)?,
    };
    Ok(Project { config, schema: schema.into(), names })
}
