//! The bundled example that `leadkey dev` serves when it is given no schema, and the calls that it prints.

use std::fmt::Write;

use anyhow::{Context, Error, Result, anyhow};
use leadkey_budget as budget;
use leadkey_grpc::client::{self, Client};
use leadkey_grpc::dev::TokenRequest;
use leadkey_schema::Schema;
use serde::{Deserialize, Serialize};

use crate::config::{Config, DEFAULT_GRPC};
use crate::project::Project;
use crate::sidecar::Sidecar;

const SCHEMA: (&str, &str) = ("shop/v1/shop.proto", include_str!("../example/shop/v1/shop.proto"));
const TOUR: &str = include_str!("../example/tour.toml");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tour {
    budget: budget::Settings,
    seed: Vec<Call>,
    step: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    shows: String,
    calls: Vec<Call>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    tenant: String,
    method: String,
    request: String,
}

impl Tour {
    pub fn bundled() -> Result<Self> {
        Ok(toml::from_str(TOUR)?)
    }

    pub fn project(self, mut config: Config) -> Result<Project> {
        config.budget = self.budget;
        Project::new(config, Schema::from_sources(&[SCHEMA])?)
    }

    /// Writes the sample data, and gives the text to print.
    pub async fn begin(&self, sidecar: &Sidecar) -> Result<String> {
        sidecar.wiring.notices.tour.get_or_init(|| serde_json::json!(self.step));
        let client = Client::connect(&sidecar.grpc, None).await.map_err(Error::from_boxed)?;
        for (number, call) in self.seed.iter().enumerate() {
            let made = call.make(&client, sidecar, number).await;
            made.map_err(|error| anyhow!("cannot write the sample data: {}: {error}", call.method))?;
        }
        let mut text = format!("\nServing the example {}. Paste these into another terminal:\n", SCHEMA.0);
        for step in &self.step {
            writeln!(text, "\n# {}", step.shows)?;
            for Call { tenant, method, request } in &step.calls {
                writeln!(text, "{} --tenant {tenant} {method} {}", command(sidecar, "call"), quote(request))?;
            }
        }
        Ok(text)
    }
}

impl Call {
    async fn make(&self, client: &Client, sidecar: &Sidecar, number: usize) -> Result<(), client::Error> {
        let gateway = sidecar.server.gateway();
        let mut methods = gateway.schema().methods.iter().map(|method| &method.descriptor);
        let method = methods.find(|method| client::is_named(method, &self.method)).context("no such method")?;
        let caller = TokenRequest { tenant: Some(self.tenant.clone()), subject: "dev".into(), ..Default::default() };
        let metadata = [
            ("authorization".into(), format!("Bearer {}", client.dev_token(&caller).await?)),
            ("idempotency-key".into(), format!("sample-{number}")),
        ];
        client
            .call(&client::path_of(method), client::encode(method.input(), &self.request)?, &metadata)
            .await?
            .result?;
        Ok(())
    }
}

/// What to print for a schema of the user's own.
pub fn hint(sidecar: &Sidecar) -> String {
    let gateway = sidecar.server.gateway();
    let method = gateway.schema().methods.first().map(|method| client::path_of(&method.descriptor).split_off(1));
    let (call, token) = (command(sidecar, "call"), command(sidecar, "token"));
    let method = method.as_deref().unwrap_or("METHOD");
    format!(
        "\nCall a method, or get a token for your own client:\n  {call} --tenant acme {method} '{{}}'\n  {token} --tenant acme\n"
    )
}

/// This very program, however it was started, and this server's address where it is not the default.
fn command(sidecar: &Sidecar, name: &str) -> String {
    let was_on_path = std::env::args_os().next().is_some_and(|started_as| started_as == "leadkey");
    let program = match std::env::current_exe() {
        Ok(path) if !was_on_path => path,
        _ => "leadkey".into(),
    };
    let address = match &sidecar.grpc {
        leadkey_grpc::Address::Unix(path) => {
            format!("unix:{}", std::path::absolute(path).as_ref().unwrap_or(path).display())
        }
        tcp => tcp.to_string(),
    };
    let address = if address == DEFAULT_GRPC { String::new() } else { format!(" --address {}", quote(&address)) };
    format!("{} {name}{address}", quote(&program.to_string_lossy()))
}

/// One word of a POSIX shell.
fn quote(word: &str) -> String {
    match word.chars().all(|letter| letter.is_ascii_alphanumeric() || "/._-:".contains(letter)) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
