//! Turns a verified token's claims into a caller, within what its issuer may assert.

use std::path::Path;
use std::sync::Arc;

use leadkey_error::{Error, Reason, Result};
use leadkey_store::{Item, Text, Value};
use serde_json::Value as Json;

use super::caller::Tier;
use super::keys::Keys;
use super::{ACT_AS_SCOPE, Caller, IssuerSettings, bad_token, check_tenant};

pub(super) struct Issuer {
    pub settings: IssuerSettings,
    pub keys: Arc<Keys>,
}

impl Issuer {
    pub async fn open(
        settings: &IssuerSettings,
        base: &Path,
        running: &[Arc<Self>],
    ) -> std::result::Result<Self, String> {
        let running = running.iter().find(|issuer| issuer.settings.issuer == settings.issuer);
        let keys = Keys::open(settings, base, running.map(|issuer| &issuer.keys)).await?;
        Ok(Self { settings: settings.clone(), keys })
    }

    pub fn caller(&self, claims: &Json) -> Result<Caller> {
        self.check_purpose(claims)?;
        // Tokens of the client-credentials grant may name only the client.
        let subject = ["sub", "client_id", "azp"].iter().find_map(|name| single_text(&claims[name]));
        let subject = subject.unwrap_or_default();
        let issued_at = claims["iat"].as_f64().unwrap_or_default() as u64;
        let (tenant, mut scopes, tier) = if self.settings.workloads.is_empty() {
            let tier = self.settings.tier_claim.as_ref().map(|name| single_text(claim(claims, name)));
            (self.tenant(claims)?, self.scopes(claims), tier)
        } else {
            let workload = self.settings.workloads.iter().find(|workload| workload.subject == subject);
            let workload = workload.ok_or_else(|| not_allowed(format!("{subject:?} is not a configured workload")))?;
            (workload.tenant.clone(), workload.scopes.clone(), workload.tier.clone().map(Some))
        };
        if let Some(tenant) = tenant.as_ref().filter(|tenant| !allows(self.settings.tenants.as_deref(), tenant)) {
            return Err(bad_token(format!("the token's issuer may not assert the tenant {tenant:?}")));
        }
        scopes.sort_unstable();
        scopes.dedup();
        Ok(Caller {
            issuer: self.settings.issuer.as_str().into(),
            subject,
            tenant,
            acting: false,
            is_confined: self.settings.tenants.as_ref().is_some_and(|listed| listed.iter().all(|it| it != "*")),
            claims: claims.as_object().map(item).unwrap_or_default(),
            scopes,
            tier: tier.map(|name| Tier { name, issued_at }),
        })
    }

    pub fn act_for(&self, caller: &Caller, tenant: &str) -> Result<Caller> {
        check_tenant(tenant).map_err(|why| {
            Error::new(Reason::BadRequest, format!("leadkey-tenant: {why}")).with_field("leadkey-tenant")
        })?;
        // The audit log has no caller for a refusal here, so the message names one.
        let refuse = |why: &str| Err(not_allowed(format!("{:?} may not act for {tenant:?}: {why}", caller.subject)));
        if !caller.has_scope(ACT_AS_SCOPE) {
            return refuse(&format!("`leadkey-tenant` needs the scope `{ACT_AS_SCOPE}`"));
        }
        if !allows(self.settings.tenants.as_deref(), tenant) {
            return refuse("it is not among the `tenants` of the token's issuer");
        }
        Ok(Caller { tenant: Some(tenant.into()), acting: true, tier: None, ..caller.clone() })
    }

    fn check_purpose(&self, claims: &Json) -> Result<()> {
        let name = self.settings.audience_claim.as_deref().unwrap_or("aud");
        let audience = claim(claims, name);
        if audience.is_null() {
            return Err(bad_token(format!("the token has no `{name}` claim")));
        }
        if !texts(audience).any(|named| self.settings.audience.iter().any(|own| own == named)) {
            return Err(bad_token(format!("the token's `{name}` names another audience")));
        }
        match self.settings.required_claims.iter().find(|(name, value)| claim(claims, name) != *value) {
            Some((name, _)) => Err(bad_token(format!("the token's `{name}` does not have the required value"))),
            None => Ok(()),
        }
    }

    fn tenant(&self, claims: &Json) -> Result<Option<Text>> {
        let Some(name) = &self.settings.tenant_claim else { return Ok(None) };
        let claim = claim(claims, name);
        if claim.is_null() {
            return Ok(None);
        }
        let tenant = single_text(claim).ok_or_else(|| bad_token(format!("the token's `{name}` is not one tenant")))?;
        check_tenant(&tenant).map_err(|why| bad_token(format!("the token's `{name}`: {why}")))?;
        Ok(Some(tenant))
    }

    fn scopes(&self, claims: &Json) -> Vec<Text> {
        let sources = match &self.settings.scope_claims {
            Some(names) => names.iter().map(|name| claim(claims, name)).collect(),
            None => vec![&claims["scope"], &claims["scp"]],
        };
        let prefix = self.settings.scope_prefix.as_deref().unwrap_or_default();
        sources
            .into_iter()
            // A list's members stay whole: a group named "not admin" must not grant `admin`.
            .flat_map(|source| match source {
                Json::String(joined) => joined.split_ascii_whitespace().collect::<Vec<_>>(),
                list => texts(list).collect(),
            })
            .map(|scope| scope.strip_prefix(prefix).unwrap_or(scope))
            .filter(|scope| allows(self.settings.scopes.as_deref(), scope))
            .map(Text::from)
            .collect()
    }
}

fn not_allowed(message: String) -> Error {
    Error::new(Reason::NotAllowed, message)
}

fn allows(patterns: Option<&[String]>, name: &str) -> bool {
    let matches = |pattern: &String| pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start));
    patterns.is_none_or(|patterns| patterns.iter().any(matches))
}

/// Null where the token lacks it.
fn claim<'a>(claims: &'a Json, name: &str) -> &'a Json {
    if name.starts_with('/') { claims.pointer(name).unwrap_or(&Json::Null) } else { &claims[name] }
}

fn texts(claim: &Json) -> impl Iterator<Item = &str> {
    claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice).iter().filter_map(Json::as_str)
}

/// A string, an integer, or a list of one, as Keycloak gives an organization.
fn single_text(claim: &Json) -> Option<Text> {
    match claim {
        Json::String(text) => Some(text.as_str().into()),
        Json::Number(number) if !number.is_f64() => Some(number.to_string().into()),
        Json::Array(list) if list.len() == 1 => list.first().and_then(single_text),
        _ => None,
    }
}

fn item(object: &serde_json::Map<String, Json>) -> Item {
    object.iter().map(|(name, json)| (name.as_str(), value(json))).collect()
}

fn value(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => number.to_string().parse().map_or(Value::Null, Value::N),
        Json::String(text) => text.as_str().into(),
        Json::Array(list) => Value::L(list.iter().map(value).collect()),
        Json::Object(object) => Value::M(item(object)),
    }
}
