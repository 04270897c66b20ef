//! The sections that belong to no other crate.

use std::path::PathBuf;
use std::time::Duration;

use leadkey_grpc::{Address, TlsSettings};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::document::{Problem, read};

pub const DEFAULT_GRPC: &str = "127.0.0.1:7070";
pub const DEFAULT_ADMIN: &str = "127.0.0.1:7071";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SchemaFiles {
    pub files: Vec<PathBuf>,
    /// Folders that imports resolve from.
    pub include: Vec<PathBuf>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Listen {
    pub grpc: Address,
    /// Probes, metrics and usage.
    pub admin: Address,
    /// Probes and metrics.
    pub metrics: Option<Address>,
    /// Probes alone.
    pub probes: Option<Address>,
    #[serde(deserialize_with = "octal")]
    pub socket_mode: u32,
    pub reflection: bool,
    pub tls: Option<TlsSettings>,
}

impl Default for Listen {
    fn default() -> Self {
        let (grpc, admin) = (Address::Tcp(DEFAULT_GRPC.into()), Address::Tcp(DEFAULT_ADMIN.into()));
        Self { grpc, admin, metrics: None, probes: None, socket_mode: 0o660, reflection: true, tls: None }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shutdown {
    #[serde(deserialize_with = "leadkey_store::duration::any")]
    pub timeout: Duration,
}

impl Default for Shutdown {
    fn default() -> Self {
        // Inside the 30 seconds that Kubernetes allows by default.
        Self { timeout: Duration::from_secs(25) }
    }
}

#[derive(Clone)]
pub enum Backend {
    Embedded(PathBuf, leadkey_engine::Settings),
    DynamoDb(leadkey_dynamodb::Settings),
    /// Only `leadkey dev --endpoint` has one.
    Emulator(Emulator),
}

#[derive(Clone)]
pub struct Emulator {
    pub endpoint: String,
    pub region: String,
    /// Where the objects of large values are kept, in place of S3.
    pub data: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Embedded,
    DynamoDb,
}

impl Backend {
    /// By hand, because serde's tagged enums lose the line of each key.
    pub(super) fn take(root: &mut DeTable<'_>) -> Result<Option<Self>, Problem> {
        let Some(mut section) = root.remove("backend") else { return Ok(None) };
        Ok(Some(match take_key(&mut section, "kind", r#""dynamodb" or "embedded""#)? {
            Kind::DynamoDb => Self::DynamoDb(read(section)?),
            Kind::Embedded => Self::Embedded(take_key(&mut section, "path", "the folder of the data")?, read(section)?),
        }))
    }
}

fn take_key<T: DeserializeOwned>(backend: &mut Spanned<DeValue<'_>>, key: &str, meaning: &str) -> Result<T, Problem> {
    let value = match backend.get_mut() {
        DeValue::Table(keys) => keys.remove(key),
        _ => None,
    };
    read(
        value.ok_or(Problem {
            message: format!("[backend] needs `{key}`: {meaning}"),
            at: Some(backend.span().start),
        })?,
    )
}

/// A string, so that 660 cannot be mistaken for a decimal number.
fn octal<'de, D: Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    let mode = String::deserialize(input).ok().and_then(|text| u32::from_str_radix(&text, 8).ok());
    mode.filter(|mode| *mode <= 0o777)
        .ok_or_else(|| D::Error::custom("expected octal permissions in quotes, such as \"660\""))
}
