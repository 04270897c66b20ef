//! The admin port's reports by tenant and by key.

use axum::extract::{self, FromRequestParts, Query};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::routing::get;
use axum::{Json, Router};
use leadkey_budget::{HotKeysReport, Usage};
use serde::Deserialize;

use crate::admin::State;

const DEFAULT_TOP: usize = 100;
const SCOPE: &str = "leadkey.reports";

/// One who may see every tenant's names and keys. Reaching the port proves nothing: the application shares its loopback.
struct Operator;

impl FromRequestParts<State> for Operator {
    type Rejection = (StatusCode, String);

    async fn from_request_parts(request: &mut Parts, state: &State) -> Result<Self, Self::Rejection> {
        if state.wiring.is_dev() {
            return Ok(Self);
        }
        let refusal = |status, why: &str| (status, format!("reports need a token with the scope {SCOPE}: {why}\n"));
        let token = request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        match state.wiring.identity.load_full().authenticate(token, None).await {
            Ok(caller) if caller.is_confined => Err(refusal(StatusCode::FORBIDDEN, "its issuer's `tenants` lack `*`")),
            Ok(caller) if caller.has_scope(SCOPE) => Ok(Self),
            Ok(_) => Err(refusal(StatusCode::FORBIDDEN, "this one lacks it")),
            Err(error) => Err(refusal(StatusCode::UNAUTHORIZED, error.message())),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UsageWanted {
    tenant: Option<String>,
    top: Option<u16>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeysWanted {
    top: Option<u16>,
}

pub fn routes() -> Router<State> {
    Router::new().route("/usage", get(usage)).route("/hot-keys", get(hot_keys))
}

async fn usage(
    _: Operator,
    state: extract::State<State>,
    Query(wanted): Query<UsageWanted>,
) -> Result<Json<Usage>, StatusCode> {
    let (budgets, top) = (state.wiring.budgets.clone(), wanted.top.map_or(DEFAULT_TOP, usize::from));
    // Ranking every tenant would hold up calls on this thread.
    let ranked = tokio::task::spawn_blocking(move || budgets.usage(wanted.tenant.as_deref(), top)).await;
    ranked.map(Json).or(Err(StatusCode::INTERNAL_SERVER_ERROR))
}

async fn hot_keys(_: Operator, state: extract::State<State>, Query(wanted): Query<KeysWanted>) -> Json<HotKeysReport> {
    let gateway = state.server.gateway();
    let mask = gateway.parts().tables.key_mask(gateway.schema());
    Json(state.wiring.budgets.hot_keys.report(wanted.top.map_or(DEFAULT_TOP, usize::from), mask))
}
