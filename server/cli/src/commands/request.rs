//! The arguments that name one call, for `call` and `explain`.

use anyhow::{Context, Result, bail};
use leadkey_auth::file;
use leadkey_grpc::client;
use prost_reflect::MethodDescriptor;

use crate::suggest::nearest;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Such as shop.v1.Shop/GetProduct, or GetProduct where that is enough
    method: String,
    /// The request in JSON, or - to read it from standard input
    #[arg(default_value = "{}")]
    request: String,
    /// Metadata, such as 'idempotency-key: 1234'
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE", value_parser = parse_header)]
    pub headers: Vec<(String, String)>,
}

fn parse_header(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once(':').context("write 'NAME: VALUE'")?;
    Ok((name.trim().to_lowercase(), value.trim().into()))
}

impl Arguments {
    pub fn json(&self) -> Result<String> {
        if self.request != "-" {
            return Ok(self.request.clone());
        }
        file::text_from(std::io::stdin(), file::ITEMS_MB).context("cannot read the request from standard input")
    }

    pub fn method(&self, methods: Vec<MethodDescriptor>) -> Result<MethodDescriptor> {
        let name = self.method.as_str();
        let list = |methods: &[MethodDescriptor]| {
            String::from_iter(methods.iter().map(|method| client::path_of(method).replacen('/', "\n  ", 1)))
        };
        let named = Vec::from_iter(methods.iter().filter(|method| client::is_named(method, name)).cloned());
        let near = nearest(name.rsplit(['/', '.']).next().unwrap_or(name), methods.iter().map(MethodDescriptor::name));
        match (named.as_slice(), near) {
            ([method], _) => Ok(method.clone()),
            ([], Some(near)) if near != name => bail!("there is no method `{name}`; did you mean `{near}`?"),
            ([], _) => bail!("there is no method `{name}`. The schema has:{}", list(&methods)),
            _ => bail!("`{name}` could be any of:{}", list(&named)),
        }
    }
}
