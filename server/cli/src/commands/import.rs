use std::fs::{self, File};
use std::io::Write;
use std::num::NonZeroU32;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, ensure};
use leadkey_import as import;
use leadkey_import::{Draft, Sample, Tenancy, workbench};
use leadkey_ops::{Job, Limits, Rate};

use super::print;
use crate::backend::Backend;
use crate::config::{self, ConfigFile};
use crate::progress::{note, reporter};

#[derive(clap::Args)]
pub struct Arguments {
    /// A data model, as NoSQL Workbench exports it
    #[arg(value_name = "MODEL.json", required_unless_present = "tables", conflicts_with_all = ["tables", "sample", "read_units_per_second"])]
    model: Option<PathBuf>,
    /// A deployed table to sample; repeat it for more. Without a [backend] in the configuration, it is on DynamoDB
    #[arg(long = "table", value_name = "NAME")]
    tables: Vec<String>,
    #[command(flatten)]
    file: ConfigFile,
    /// How many items of each table to read
    #[arg(long, value_name = "COUNT", default_value = "2000")]
    sample: NonZeroU32,
    /// On each table, or `unlimited` [default: on DynamoDB a quarter of its capacity, up to 1000]
    #[arg(long, value_name = "UNITS")]
    read_units_per_second: Option<Rate>,
    /// The attribute that holds the tenant, or a first draft's field for it; repeat it where entities differ
    #[arg(long, value_name = "FIELD")]
    tenant: Vec<String>,
    /// The items belong to no tenant: any verified caller may read them, and with a scope write them
    #[arg(long, conflicts_with = "tenant")]
    shared: bool,
    /// The schema's package [default: from the first table's name]
    #[arg(long, value_name = "NAME")]
    package: Option<String>,
    /// Write the draft to this new file [default: standard output]
    #[arg(long, value_name = "FILE.proto")]
    to: Option<PathBuf>,
    /// Also write the items to FOLDER/TABLE.json, for `leadkey dev --load`
    #[arg(long, value_name = "FOLDER")]
    items: Option<PathBuf>,
    /// Print the draft, its entities and the open decisions as JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(arguments: Arguments) -> Result<()> {
    // Before a table is read for nothing.
    arguments.to.iter().try_for_each(|path| check_is_new(path))?;
    let samples = match &arguments.model {
        Some(path) => {
            let text = config::read_text(path, leadkey_auth::file::ITEMS_MB)?;
            workbench::read(text.trim_start_matches('\u{feff}'))
                .map_err(|problem| anyhow!("{}: {problem}", path.display()))?
        }
        None => sample(&arguments).await?,
    };
    let tenancy = match arguments.shared {
        true => Tenancy::Shared,
        false if arguments.tenant.is_empty() => Tenancy::Undecided,
        false => Tenancy::In(arguments.tenant),
    };
    let draft = import::draft(&samples, &tenancy, arguments.package.as_deref()).map_err(Error::msg)?;
    if let Some(folder) = &arguments.items {
        save_items(folder, &draft, &samples)?;
    }
    if let Some(path) = &arguments.to {
        create(path, &draft.schema, 0o666)?;
    }
    if arguments.json {
        return print(serde_json::to_string_pretty(&draft)?);
    }
    if arguments.to.is_none() {
        print(draft.schema.trim_end())?;
    }
    let entities = Vec::from_iter(draft.entities.iter().map(|entity| format!("{} ({})", entity.name, entity.items)));
    let items: usize = samples.iter().map(|sample| sample.items.len()).sum();
    note(format_args!("The draft reads all {items} sampled items, as: {}.", entities.join(", ")));
    let unwritten = Vec::from_iter(draft.entities.iter().filter(|it| !it.writes).map(|it| it.name.as_str()));
    if !unwritten.is_empty() {
        note(format_args!("Its writes are commented out for: {}.", unwritten.join(", ")));
    }
    draft.decisions.iter().for_each(|decision| note(format_args!("Decide: {decision}")));
    Ok(())
}

async fn sample(arguments: &Arguments) -> Result<Vec<Sample>> {
    let mut config = arguments.file.read_without_schema()?;
    config.store.get_or_insert_with(|| config::Backend::DynamoDb(Default::default()));
    let (backend, mut samples) = (Backend::attach(&config).await?, Vec::new());
    let (limits, mut report) = (Limits { read: arguments.read_units_per_second, write: None }, reporter());
    let job = Job::new(&*backend.store).limited(&*backend.admin, limits).reporting(move |progress| report(progress));
    for table in &arguments.tables {
        let definition =
            backend.admin.describe_table(table).await?.with_context(|| format!("there is no table `{table}`"))?;
        let items = leadkey_ops::sample(&job, table, arguments.sample).await?;
        samples.push(Sample { definition, items, attributes: Vec::new(), facets: Vec::new(), mended: 0 });
    }
    Ok(samples)
}

fn save_items(folder: &Path, draft: &Draft, samples: &[Sample]) -> Result<()> {
    let paths = Vec::from_iter(draft.tables.iter().map(|table| folder.join(format!("{table}.json"))));
    paths.iter().try_for_each(|path| check_is_new(path))?;
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    for (path, sample) in paths.iter().zip(samples) {
        let lines = sample.items.iter().map(|item| serde_json::to_string(item).map(|line| line + "\n"));
        create(path, &lines.collect::<Result<String, _>>()?, 0o600)?;
    }
    Ok(())
}

fn check_is_new(path: &Path) -> Result<()> {
    ensure!(!path.exists(), "{} exists, and may hold your edits: remove it, or name another", path.display());
    Ok(())
}

fn create(path: &Path, text: &str, mode: u32) -> Result<()> {
    let file = File::options().write(true).create_new(true).mode(mode).open(path);
    let written = file.and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))
}
