use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, bail};
use leadkey_grpc::client;
use prost_reflect::{DynamicMessage, MethodDescriptor, ReflectMessage};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use crate::suggest::nearest;

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as shop.v1.Shop/GetProduct, or GetProduct where that is enough
    method: String,
    /// The request in JSON, or - to read it from standard input
    #[arg(default_value = "{}")]
    request: String,
    #[command(flatten)]
    caller: super::token::Arguments,
    /// The bearer token [default: one that `leadkey dev` signs]
    #[arg(long, env = "LEADKEY_TOKEN", hide_env_values = true, conflicts_with_all = ["tenant", "subject", "scopes", "claims"])]
    token: Option<String>,
    /// Metadata, such as 'idempotency-key: 1234'
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE", value_parser = parse_header)]
    headers: Vec<(String, String)>,
    /// Use TLS, and trust the authority in this PEM file
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The client's certificate, for mutual TLS
    #[arg(long, value_name = "FILE", requires_all = ["ca", "key"])]
    certificate: Option<PathBuf>,
    /// The key of the client's certificate
    #[arg(long, value_name = "FILE", requires = "certificate")]
    key: Option<PathBuf>,
}

fn parse_header(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once(':').context("write 'NAME: VALUE'")?;
    Ok((name.trim().to_lowercase(), value.trim().into()))
}

/// The response goes to standard output; metadata and a refusal go to standard error.
pub async fn run(arguments: Arguments) -> Result<()> {
    let client = arguments.caller.connect(arguments.tls()?).await?;
    let Arguments { method, request, caller, token, mut headers, .. } = arguments;
    let method = find(client.methods().await.map_err(Error::from_boxed)?, &method)?;
    let json = if request == "-" { std::io::read_to_string(std::io::stdin())? } else { request };
    let request = client::encode(method.input(), json.trim_start_matches('\u{feff}'));
    let request = request.with_context(|| format!("the request is not a {} in JSON", method.input().full_name()))?;
    if !headers.iter().any(|(name, _)| name == "authorization") {
        let token = match token {
            Some(token) => token,
            None => caller.sign(&client).await.map_err(|error| anyhow!("{error}; pass one with --token"))?,
        };
        headers.push(("authorization".into(), format!("Bearer {}", token.trim())));
    }
    let answer = client.call(&client::path_of(&method), request, &headers).await.map_err(Error::from_boxed)?;
    answer.metadata.iter().for_each(|(name, value)| eprintln!("{name}: {value}"));
    match answer.result {
        Ok(response) => {
            super::print(serde_json::to_string_pretty(&DynamicMessage::decode(method.output(), response)?)?)
        }
        Err(status) => {
            let mut refusal = format!("{}: {}", client::code_name(status.code()), status.message());
            for detail in client::details(&status) {
                write!(refusal, "\n  {} {}", detail.descriptor().name(), serde_json::to_string(&detail)?)?;
            }
            Err(Error::msg(refusal))
        }
    }
}

impl Arguments {
    fn tls(&self) -> Result<Option<ClientTlsConfig>> {
        let read = |path: &Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let Some(ca) = &self.ca else { return Ok(None) };
        let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(ca)?));
        Ok(Some(match (&self.certificate, &self.key) {
            (Some(certificate), Some(key)) => tls.identity(Identity::from_pem(read(certificate)?, read(key)?)),
            _ => tls,
        }))
    }
}

fn find(methods: Vec<MethodDescriptor>, name: &str) -> Result<MethodDescriptor> {
    let list = |methods: &[MethodDescriptor]| {
        String::from_iter(methods.iter().map(|method| client::path_of(method).replacen('/', "\n  ", 1)))
    };
    let named = Vec::from_iter(methods.iter().filter(|method| client::is_named(method, name)).cloned());
    let near = nearest(name.rsplit(['/', '.']).next().unwrap_or(name), methods.iter().map(MethodDescriptor::name));
    match (named.as_slice(), near) {
        ([method], _) => Ok(method.clone()),
        ([], Some(near)) if near != name => bail!("there is no method `{name}`; did you mean `{near}`?"),
        ([], _) => bail!("there is no method `{name}`. The server has:{}", list(&methods)),
        _ => bail!("`{name}` could be any of:{}", list(&named)),
    }
}
