//! A stand-in for STS. It gives each session an access key named after it, and refuses the tenant `banned`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use http::StatusCode;

use crate::{Background, Gate};

/// About as long as those of AWS.
const TOKEN_BYTES: usize = 1000;

type Form = BTreeMap<String, String>;

pub struct Sts {
    forms: Arc<Mutex<Vec<Form>>>,
    server: Background,
}

impl Sts {
    pub fn start() -> Self {
        Self::serving(None)
    }

    /// Answers only once the gate is open.
    pub fn behind(gate: &Gate) -> Self {
        Self::serving(Some(gate.clone()))
    }

    fn serving(gate: Option<Gate>) -> Self {
        let forms = Arc::<Mutex<Vec<Form>>>::default();
        let seen = forms.clone();
        let assume_role = async move |body: String| {
            let form: Form =
                reqwest::Url::parse(&format!("form:?{body}")).unwrap().query_pairs().into_owned().collect();
            let answer = answer(&form["RoleSessionName"]);
            seen.lock().unwrap().push(form);
            match gate {
                Some(gate) => gate.pass(std::future::ready(answer)).await,
                None => answer,
            }
        };
        let routes = axum::Router::new().fallback(assume_role);
        Self { forms, server: Background::serve(async move |listener| axum::serve(listener, routes).await) }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// How many requests have arrived.
    pub fn count(&self) -> usize {
        self.forms.lock().unwrap().len()
    }

    /// The session policy of a request, by its order of arrival.
    pub fn policy(&self, at: usize) -> String {
        self.forms.lock().unwrap()[at]["Policy"].clone()
    }
}

fn answer(session: &str) -> (StatusCode, String) {
    if session == "leadkey-banned" {
        let refusal = "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>";
        return (StatusCode::FORBIDDEN, refusal.into());
    }
    let credentials = format!(
        "<AccessKeyId>{session}</AccessKeyId><SecretAccessKey>secret</SecretAccessKey>\
         <SessionToken>{}</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration>",
        "t".repeat(TOKEN_BYTES)
    );
    let result = format!("<AssumeRoleResult><Credentials>{credentials}</Credentials></AssumeRoleResult>");
    (StatusCode::OK, format!("<AssumeRoleResponse>{result}</AssumeRoleResponse>"))
}
