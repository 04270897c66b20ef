use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, ensure};
use bytes::Bytes;
use leadkey_grpc::client::{self, Answer, Client};
use prost::Message;
use prost_reflect::{DynamicMessage, MethodDescriptor, ReflectMessage};
use tonic::Status;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    call: super::request::Arguments,
    #[command(flatten)]
    caller: super::token::Arguments,
    /// The bearer token [default: one that `leadkey dev` signs]
    #[arg(long, env = "LEADKEY_TOKEN", hide_env_values = true, conflicts_with_all = ["tenant", "subject", "scopes", "claims"])]
    token: Option<String>,
    /// For a watch: stop after this many changes
    #[arg(long, value_name = "N")]
    changes: Option<u64>,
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

/// The response goes to standard output; metadata and a refusal go to standard error.
pub async fn run(arguments: Arguments) -> Result<()> {
    let client = arguments.caller.connect(arguments.tls()?).await?;
    let Arguments { call, caller, token, changes, .. } = arguments;
    let method = call.method(client.methods().await.map_err(Error::from_boxed)?)?;
    let request = client::encode_request(&method, &call.json()?).map_err(Error::from_boxed)?;
    let mut headers = call.headers;
    if !headers.iter().any(|(name, _)| name == "authorization") {
        let token = match token {
            Some(token) => token,
            None => caller.sign(&client).await.map_err(|error| anyhow!("{error}; pass one with --token"))?,
        };
        headers.push(("authorization".into(), format!("Bearer {}", token.trim())));
    }
    if method.is_server_streaming() {
        return watch(&client, &method, request, &headers, changes).await;
    }
    ensure!(changes.is_none(), "--changes is for a watch, and `{}` has one response", method.name());
    let response = accepted(client.call(&client::path_of(&method), request, &headers).await)?;
    super::print(serde_json::to_string_pretty(&DynamicMessage::decode(method.output(), response)?)?)
}

/// Prints each change on a line, and resumes when the sidecar asks for that.
async fn watch(
    client: &Client,
    method: &MethodDescriptor,
    request: Bytes,
    headers: &[(String, String)],
    mut left: Option<u64>,
) -> Result<()> {
    let (path, mut request) = (client::path_of(method), DynamicMessage::decode(method.input(), request)?);
    loop {
        let mut stream = accepted(client.watch(&path, request.encode_to_vec().into(), headers).await)?;
        let status = loop {
            let response = match left {
                Some(0) => return Ok(()),
                _ => match stream.message().await {
                    Ok(Some(response)) => DynamicMessage::decode(method.output(), response)?,
                    Ok(None) => return Ok(()),
                    Err(status) => break status,
                },
            };
            if let Some(token) = response.get_field_by_name("resume_token") {
                // A request without that field cannot be resumed.
                request.try_set_field_by_name("resume_token", token.into_owned()).ok();
            }
            if response.has_field_by_name("before") || response.has_field_by_name("after") {
                match writeln!(std::io::stdout(), "{}", serde_json::to_string(&response)?) {
                    Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
                    written => written?,
                }
                left = left.map(|left| left - 1);
            }
        };
        if !client::asks_to_resume(&status) || !request.has_field_by_name("resume_token") {
            return Err(refusal(&status));
        }
    }
}

fn accepted<T>(answer: Result<Answer<T>, client::Error>) -> Result<T> {
    let answer = answer.map_err(Error::from_boxed)?;
    answer.metadata.iter().for_each(|(name, value)| eprintln!("{name}: {value}"));
    answer.result.map_err(|status| refusal(&status))
}

fn refusal(status: &Status) -> Error {
    let detail = |detail: &DynamicMessage| {
        format!("\n  {} {}", detail.descriptor().name(), serde_json::to_string(detail).unwrap_or_default())
    };
    let details = String::from_iter(client::details(status).iter().map(detail));
    anyhow!("{}: {}{details}", client::code_name(status.code()), status.message())
}

impl Arguments {
    fn tls(&self) -> Result<Option<ClientTlsConfig>> {
        let read =
            |path: &Path| leadkey_auth::file::read(path).with_context(|| format!("cannot read {}", path.display()));
        let Some(ca) = &self.ca else { return Ok(None) };
        let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(ca)?));
        Ok(Some(match (&self.certificate, &self.key) {
            (Some(certificate), Some(key)) => tls.identity(Identity::from_pem(read(certificate)?, read(key)?)),
            _ => tls,
        }))
    }
}
