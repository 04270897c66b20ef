use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use leadkey_grpc::Address;
use reqwest::{Client, StatusCode, redirect};

use super::print;
use crate::config::{ConfigFile, Listen};

const PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
    /// Ask this port, and read no configuration [default: listen.probes, else listen.admin]
    #[arg(long, value_name = "HOST:PORT")]
    address: Option<Address>,
}

pub async fn run(Arguments { file, address }: Arguments) -> Result<()> {
    let configured = || file.read_without_schema().map(|config| config.listen);
    let address = match address {
        Some(address) => address,
        None => configured().map(|Listen { probes, admin, .. }| probes.unwrap_or(admin))?,
    };
    let Address::Tcp(address) = address else { bail!("probes are served on HOST:PORT, not on {address}") };
    let address = reachable(address);
    let client = Client::builder().no_proxy().tls_certs_only([]).redirect(redirect::Policy::none());
    let response = client.timeout(PATIENCE).build()?.get(format!("http://{address}/readyz")).send().await;
    let mut response = response.with_context(|| format!("no sidecar answers at {address}"))?;
    let (status, said) = (response.status(), response.chunk().await?.unwrap_or_default());
    if status == StatusCode::SERVICE_UNAVAILABLE {
        bail!("the sidecar at {address} is not ready: {}", String::from_utf8_lossy(&said).trim().escape_debug());
    }
    ensure!(status == StatusCode::OK, "{address} answered {status}, so is not a sidecar's HTTP port");
    print("ready")
}

/// Loopback, for a listener on every interface.
fn reachable(address: String) -> String {
    match address.parse() {
        Ok(SocketAddr::V4(any)) if any.ip().is_unspecified() => format!("{}:{}", Ipv4Addr::LOCALHOST, any.port()),
        Ok(SocketAddr::V6(any)) if any.ip().is_unspecified() => format!("[{}]:{}", Ipv6Addr::LOCALHOST, any.port()),
        _ => address,
    }
}
