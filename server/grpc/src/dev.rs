//! What only `leadkey dev` serves: tokens for whoever asks, so that `token` and `call` need no set-up.

use http::uri::Authority;
use http::{HeaderMap, Request, Response};
use hyper::body::Incoming;
use leadkey_error::{Error, Reason};
use leadkey_gateway::Gateway;
use serde::{Deserialize, Serialize};
use tonic::body::Body;

use crate::{Server, unary};

/// Its request is a [`TokenRequest`] in JSON, and its response the token's text.
pub(crate) const TOKEN_PATH: &str = "/leadkey.dev.Tokens/Sign";
pub const LOOPBACK_ONLY: &str = "`leadkey dev` answers only to localhost, 127.0.0.1 and [::1]";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TokenRequest {
    pub tenant: Option<String>,
    pub subject: String,
    /// Left out, the token has every scope that the schema names.
    pub scopes: Option<Vec<String>>,
    pub claims: serde_json::Map<String, serde_json::Value>,
}

pub type Signer = Box<dyn Fn(&Gateway, TokenRequest) -> Result<String, String> + Send + Sync>;

/// Whether a `Host` or `:authority` names this machine. A web page that rebinds its own name to loopback does not.
pub fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    })
}

impl Server {
    pub fn dev_token(&self, wanted: TokenRequest) -> Result<String, String> {
        let signer = self.options.dev_tokens.as_ref().ok_or("only `leadkey dev` signs tokens")?;
        signer(&self.gateway(), wanted)
    }
}

pub(crate) async fn serve(signer: &Signer, server: &Server, request: Request<Incoming>) -> Response<Body> {
    let (head, body) = request.into_parts();
    let token = unary::Messages::new(server, &head.headers, body).only(&head.headers).await.and_then(|json| {
        let wanted = serde_json::from_slice(&json).map_err(|error| error.to_string());
        wanted
            .and_then(|wanted| signer(&server.gateway(), wanted))
            .map_err(|cause| Error::new(Reason::BadRequest, cause))
    });
    unary::respond(token.map(Into::into).into(), HeaderMap::new(), None)
}
