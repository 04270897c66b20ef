use anyhow::{Context, Result, bail, ensure};
use leadkey_blobs::Bucket;
use leadkey_ops::{Iam, Plan, Role, Step, Wanted};
use serde_json::json;

use super::print;
use crate::backend::Backend;
use crate::config::{self, ConfigFile};
use crate::project::Project;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what `apply` would do, and change nothing
    Plan {
        #[command(flatten)]
        tables: Tables,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Bring the deployed tables up to the schema and [provision]. It drops nothing
    Apply {
        #[command(flatten)]
        tables: Tables,
        /// Also take the steps that remove a protection, lower a capacity, or let existing items expire
        #[arg(long)]
        allow_weakening: bool,
        /// Print JSON at the end, and each step on standard error
        #[arg(long)]
        json: bool,
    },
    /// Print the tables as Terraform resources
    Terraform(Tables),
    /// Print the tables as a CloudFormation template
    Cloudformation(Tables),
    /// Print an IAM policy that allows what Leadkey sends, and no more
    Iam {
        #[command(flatten)]
        file: ConfigFile,
        /// Whose policy
        #[arg(long = "for", value_name = "ROLE", default_value = "sidecar")]
        holder: Holder,
        /// The AWS account of the tables [default: any]
        #[arg(long, value_name = "ID", value_parser = account)]
        account: Option<String>,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Holder {
    /// `leadkey serve`
    Sidecar,
    /// The role in backend.tenant_role
    TenantRole,
    /// The commands that work on tables
    Commands,
}

fn account(text: &str) -> Result<String> {
    let is_account = text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit());
    is_account.then(|| text.into()).context("an account's id is 12 digits")
}

#[derive(clap::Args)]
pub struct Tables {
    #[command(flatten)]
    file: ConfigFile,
    /// A tenant whose tables to include, where [tables] gives each its own; repeat it for more
    #[arg(long = "tenant", value_name = "TENANT")]
    tenants: Vec<String>,
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Plan { tables, json } => {
            let (_, plan) = tables.plan().await?;
            if json {
                return print_json(&plan);
            }
            plan.steps.iter().try_for_each(|step| print(explained(step)))?;
            finish(&plan, "Nothing was changed: `leadkey table apply` takes these steps.")
        }
        Command::Apply { tables, allow_weakening, json } => {
            let (backend, plan) = tables.plan().await?;
            let weakening = Vec::from_iter(plan.steps.iter().filter(|step| step.weakens).map(Step::to_string));
            ensure!(
                allow_weakening || weakening.is_empty(),
                "nothing was changed, as these steps need --allow-weakening:\n  {}",
                weakening.join("\n  ")
            );
            let announce = |step: &Step| if json { crate::progress::note(step) } else { drop(print(explained(step))) };
            tokio::select! {
                applied = plan.apply(&*backend.admin, announce) => applied?,
                never = crate::progress::heartbeat() => match never {},
            }
            if json { print_json(&plan) } else { finish(&plan, "Done.") }
        }
        Command::Terraform(tables) => {
            let (project, wanted) = tables.read_for_printing()?;
            print(leadkey_ops::terraform(&wanted, project.config.region())?.trim_end())
        }
        Command::Cloudformation(tables) => {
            let (project, wanted) = tables.read_for_printing()?;
            print(format_args!("{:#}", leadkey_ops::cloudformation(&wanted, project.config.region())?))
        }
        Command::Iam { file, holder, account } => {
            print_policy(&Project::read(&file, &mut Default::default())?, holder, account)
        }
    }
}

fn print_policy(Project { config, schema, names }: &Project, holder: Holder, account: Option<String>) -> Result<()> {
    let tenant_role = match &config.store {
        Some(config::Backend::DynamoDb(settings)) => settings.tenant_role.as_deref(),
        _ => None,
    };
    let role = match holder {
        Holder::Sidecar => Role::Sidecar,
        Holder::TenantRole => {
            tenant_role.map(|_| Role::Tenant).context("the configuration has no backend.tenant_role")?
        }
        Holder::Commands => Role::Commands,
    };
    let iam = Iam {
        schema,
        names,
        provision: &config.provision,
        streamed_tables: schema.streamed_tables(config.feed.invalidate_cache),
        region: config.region(),
        account: account.as_deref(),
        tenant_role,
        objects: config.large.bucket.as_deref().zip(Some(Bucket::prefix(&config.large)?)),
    };
    print(format_args!("{:#}", iam.policy(role)))
}

impl Tables {
    fn read(&self) -> Result<(Project, Vec<Wanted>)> {
        let project = Project::read(&self.file, &mut Default::default())?;
        let per_tenant =
            project.schema.table_definitions().into_iter().find(|it| project.names.is_per_tenant(&it.name));
        match (per_tenant, self.tenants.is_empty()) {
            (Some(table), true) => {
                crate::progress::note(format_args!("Each tenant has its own `{}`: --tenant includes it.", table.name));
            }
            (None, false) => bail!("no name in [tables] holds {{tenant}}: leave out --tenant"),
            _ => {}
        }
        let wanted = project.wanted(&self.tenants)?;
        Ok((project, wanted))
    }

    fn read_for_printing(&self) -> Result<(Project, Vec<Wanted>)> {
        let (project, wanted) = self.read()?;
        ensure!(!wanted.is_empty(), "there is no table to print: name a tenant with --tenant");
        Ok((project, wanted))
    }

    async fn plan(&self) -> Result<(Backend, Plan)> {
        let (project, wanted) = self.read()?;
        let backend = Backend::attach(&project.config).await?;
        let mut plan = Plan::new(&*backend.admin, &wanted).await?;
        // Only Leadkey reads the engine, and it hides expired items in any case.
        if backend.dynamodb.is_some() {
            plan.weigh_expiry(&*backend.store).await?;
        }
        Ok((backend, plan))
    }
}

fn explained(step: &Step) -> String {
    let details = String::from_iter(step.details().iter().map(|detail| format!("\n  {detail}")));
    format!("{step}{}{details}", if step.weakens { " (weakens it)" } else { "" })
}

fn finish(plan: &Plan, after_steps: &str) -> Result<()> {
    plan.kept.iter().try_for_each(print)?;
    print(if plan.steps.is_empty() { "Nothing to change." } else { after_steps })
}

fn print_json(plan: &Plan) -> Result<()> {
    let described = |step: &Step| {
        let mut object = json!(step);
        object["description"] = step.to_string().into();
        object
    };
    print(json!({"steps": Vec::from_iter(plan.steps.iter().map(described)), "kept": plan.kept}))
}
