use std::path::PathBuf;

use anyhow::{Error, Result, bail};
use leadkey_lint::{Finding, Level, changes, warnings};
use leadkey_schema::Problems;
use serde_json::json;

use super::print;
use crate::project::Project;
use crate::versions::{OldSchema, SchemaSource};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    schema: SchemaSource,
    #[command(flatten)]
    old: OldSchema,
    /// Pass the error of this name, such as orphans-items:Product; repeat it for more
    #[arg(long, value_name = "NAME", requires = "against")]
    accept: Vec<String>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { schema: source, old, accept, json }: Arguments) -> Result<()> {
    let (project, mut findings) = match review(&source, &old) {
        Ok(reviewed) => reviewed,
        Err(error) if json => {
            let problems = error.downcast_ref::<Problems>().into_iter().flat_map(|problems| problems.0.clone());
            let findings = Vec::from_iter(problems.map(Finding::from));
            let cause = format!("{error:#}");
            print(format_args!("{:#}", json!({"sound": false, "error": cause.lines().next(), "findings": findings})))?;
            return Err(error);
        }
        Err(error) => return Err(error),
    };
    for name in &accept {
        let is_named = |finding: &&mut Finding| finding.level == Level::Error && finding.full_name() == *name;
        let named = findings.iter_mut().filter(is_named).map(Finding::accept).count();
        // Not an error, as CI still has the option once the change is deployed.
        if named == 0 {
            crate::progress::note(format_args!("nothing named `{name}` was found to accept"));
        }
    }
    findings.sort_by_key(|finding| finding.level);
    let count = |level| findings.iter().filter(|finding| finding.level == level).count();
    let (errors, schema) = (count(Level::Error), &project.schema);
    let tables = Vec::from_iter(schema.table_definitions().into_iter().map(|table| table.name));
    if json {
        let verdict =
            json!({"sound": errors == 0, "methods": schema.methods.len(), "tables": tables, "findings": findings});
        print(format_args!("{verdict:#}"))?;
    } else {
        findings.iter().for_each(|finding| crate::progress::note(format!("{finding}\n")));
    }
    match errors {
        0 if json => return Ok(()),
        0 => {}
        1 => bail!("1 change is not safe to roll out"),
        _ => bail!("{errors} changes are not safe to roll out"),
    }
    let warnings = Some(count(Level::Warning)).filter(|count| *count > 0).map(|count| format!(" Warnings: {count}."));
    let (methods, tables) = (schema.methods.len(), tables.join(", "));
    print(format_args!("The schema is sound. Methods: {methods}. Tables: {tables}.{}", warnings.unwrap_or_default()))?;
    match count(Level::Step) {
        _ if !old.is_given() => Ok(()),
        0 => print("The change is safe to roll out."),
        _ => print("The change is safe to roll out with the steps above."),
    }
}

fn review(source: &SchemaSource, old: &OldSchema) -> Result<(Project, Vec<Finding>)> {
    let project = source.read()?;
    project.config.budget.check().map_err(Error::msg)?;
    project.config.fleet.iter().try_for_each(|fleet| fleet.check()).map_err(Error::msg)?;
    // Only `serve` needs issuers.
    if !project.config.auth.issuers.is_empty() {
        project.config.auth.check().map_err(Error::msg)?;
    }
    let mut findings = warnings::find(&project.schema);
    if old.is_given() {
        let deployed = old.read(&project)?;
        let [old, new] = [&deployed, &project].map(|it| changes::Version { schema: &it.schema, names: &it.names });
        findings.extend(changes::compare(old, new, changes::Relation::Versions).findings);
        findings.extend(shared_files(&deployed, &project).map(|file| Finding::not_compared(file)));
    }
    Ok((project, findings))
}

fn shared_files<'a>(old: &Project, new: &'a Project) -> impl Iterator<Item = &'a PathBuf> {
    let old = Vec::from_iter(old.schema.source_paths.iter().filter_map(|path| path.canonicalize().ok()));
    new.schema.source_paths.iter().filter(move |path| path.canonicalize().is_ok_and(|path| old.contains(&path)))
}
