use anyhow::{Context, Result, anyhow, bail, ensure};
use leadkey_blobs::Bucket;
use leadkey_ops::{Blueprint, Iam, Plan, Role, Step, Wanted};
use leadkey_schema::CONTROL_TABLE;
use serde_json::json;

use super::print;
use crate::backend::Backend;
use crate::config::{self, ConfigFile};
use crate::progress::note;
use crate::project::Project;

const IF_NEW: &str = "If none of the tables exists yet, --new prints them without reading any.";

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
    Terraform(Printing),
    /// Print the tables as a CloudFormation template
    Cloudformation(Printing),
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
    /// Only Leadkey's own tables, of control, receipts and unique markers, and any that --table names
    #[arg(long)]
    own: bool,
    /// Only this table, by its name in the schema or its deployed name; repeat it for more
    #[arg(long = "table", value_name = "TABLE")]
    chosen: Vec<String>,
}

#[derive(clap::Args)]
pub struct Printing {
    #[command(flatten)]
    tables: Tables,
    /// Do not read the deployed tables, since none exists yet. The result could harm one that does
    #[arg(long)]
    new: bool,
    /// Print the tables even where that removes a protection, lowers a capacity, or lets existing items expire
    #[arg(long, conflicts_with = "new")]
    allow_weakening: bool,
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
            if !allow_weakening {
                refuse_weakening(&plan, "changed")?;
            }
            let announce = |step: &Step| if json { note(step) } else { drop(print(explained(step))) };
            tokio::select! {
                applied = plan.apply(&*backend.admin, announce) => applied?,
                never = crate::progress::heartbeat() => match never {},
            }
            if json { print_json(&plan) } else { finish(&plan, "Done.") }
        }
        Command::Terraform(printing) => print(leadkey_ops::terraform(&printing.blueprints(false).await?).trim_end()),
        Command::Cloudformation(printing) => {
            print(format_args!("{:#}", leadkey_ops::cloudformation(&printing.blueprints(true).await?)?))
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
        control_region: config.control.region.as_deref(),
        objects: config.large.bucket.as_deref().zip(Some(Bucket::prefix(&config.large)?)),
    };
    print(format_args!("{:#}", iam.policy(role)))
}

impl Tables {
    /// `is_for_aws` takes the tables as DynamoDB needs them, whatever the backend is.
    fn read(&self, is_for_aws: bool) -> Result<(Project, Vec<Wanted>)> {
        let project = Project::read(&self.file, &mut Default::default())?;
        let per_tenant =
            project.schema.table_definitions().into_iter().find(|it| project.names.is_per_tenant(&it.name));
        match (per_tenant, self.tenants.is_empty()) {
            (Some(table), true) => {
                note(format_args!("Each tenant has its own `{}`: --tenant includes it.", table.name));
            }
            (None, false) => bail!("no name in [tables] holds {{tenant}}: leave out --tenant"),
            _ => {}
        }
        let logical = |table: &String| match project.names.logical(table) {
            CONTROL_TABLE => Ok(CONTROL_TABLE.into()),
            _ => project.logical_table(table, None),
        };
        let chosen = self.chosen.iter().map(logical).collect::<Result<Vec<_>>>()?;
        let mut wanted = project.wanted(&self.tenants)?;
        // On the engine it appears by itself.
        if is_for_aws || matches!(project.config.store, Some(config::Backend::DynamoDb(_))) {
            wanted.extend(project.wanted_control());
        }
        if self.own || !chosen.is_empty() {
            let is_chosen = |deployed: &str| chosen.iter().any(|name| name == project.names.logical(deployed));
            wanted.retain(|table| self.own && table.is_own || is_chosen(&table.definition.name));
        }
        Ok((project, wanted))
    }

    async fn plan(&self) -> Result<(Backend, Plan)> {
        let (project, wanted) = self.read(false)?;
        let backend = Backend::attach(&project.config).await?;
        let plan = plan(&backend, &wanted).await?;
        Ok((backend, plan))
    }
}

impl Printing {
    /// `has_vector_indexes` says whether the tool can make those.
    async fn blueprints(&self, has_vector_indexes: bool) -> Result<Vec<Blueprint>> {
        let (Project { config, .. }, wanted) = self.tables.read(true)?;
        if wanted.is_empty() {
            let why = if self.tables.own { "the schema has no writes" } else { "name a tenant with --tenant" };
            bail!("there is no table to print: {why}");
        }
        if self.new {
            return Ok(wanted.iter().map(|table| Blueprint::of_new(table, config.region())).collect());
        }
        let is_dynamodb = matches!(config.store, Some(config::Backend::DynamoDb(_)));
        ensure!(is_dynamodb, "the backend is not DynamoDB, so the deployed tables cannot be read. {IF_NEW}");
        let backend = Backend::attach(&config).await.map_err(|error| anyhow!("{error:#}\n{IF_NEW}"))?;
        let plan = plan(&backend, &wanted).await.map_err(|error| match error {
            leadkey_ops::Error::Store { .. } => anyhow!("{error}\n{IF_NEW}"),
            _ => error.into(),
        })?;
        if !self.allow_weakening {
            refuse_weakening(&plan, "printed")?;
        }
        let mut blueprints = Vec::new();
        for table in &wanted {
            let deployed = Blueprint::of_deployed(&*backend.admin, table).await?;
            blueprints.push(deployed.unwrap_or_else(|| Blueprint::of_new(table, config.region())));
        }
        for step in &plan.steps {
            if step.adds_vector_index() && !has_vector_indexes {
                note(format_args!("After deploying this, run `leadkey table apply` to {step}"));
            } else {
                note(format_args!("Deploying this would {step}"));
            }
        }
        plan.kept.iter().for_each(note);
        Ok(blueprints)
    }
}

async fn plan(backend: &Backend, wanted: &[Wanted]) -> leadkey_ops::Result<Plan> {
    let mut plan = Plan::new(&*backend.admin, wanted).await?;
    // Only Leadkey reads the engine, and it hides expired items in any case.
    if backend.dynamodb.is_some() {
        plan.weigh_expiry(&*backend.store).await?;
    }
    Ok(plan)
}

fn refuse_weakening(plan: &Plan, done: &str) -> Result<()> {
    let weakening = Vec::from_iter(plan.steps.iter().filter(|step| step.weakens).map(Step::to_string));
    ensure!(
        weakening.is_empty(),
        "nothing was {done}, as these steps need --allow-weakening:\n  {}",
        weakening.join("\n  ")
    );
    Ok(())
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
