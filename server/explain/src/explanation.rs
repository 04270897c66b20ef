//! A call that ran on a stand-in for the tables, told as what a real one would do.

use leadkey_gateway::Gateway;
use leadkey_grpc::client::Error;
use leadkey_store::{Capacity, Text};
use prost_reflect::DynamicMessage;
use serde::Serialize;

use crate::bindings::{StepBindings, bindings};
use crate::notes::notes;
use crate::policy::Rule;
use crate::recorder::Exchange;
use crate::{Observation, Refusal, Request, observe};

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub method: Text,
    pub operation: String,
    pub tenant: Option<Text>,
    pub policy: Vec<Rule>,
    pub bindings: Vec<StepBindings>,
    pub requests: Vec<Exchange>,
    /// The least that the requests of the first round cost, where they succeed.
    pub least: Units,
    pub notes: Vec<&'static str>,
    pub supposed: Supposed,
}

/// How the call ends where the tables hold just the items that were given.
#[derive(Debug, Serialize)]
pub struct Supposed {
    pub items: u64,
    pub response: Option<DynamicMessage>,
    pub refusal: Option<Refusal>,
    #[serde(flatten)]
    pub units: Units,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Units {
    pub read_units: f64,
    pub write_units: f64,
}

impl From<&Capacity> for Units {
    fn from(capacity: &Capacity) -> Self {
        Self { read_units: capacity.read_units(), write_units: capacity.write_units() }
    }
}

impl Explanation {
    /// The call really runs, so the gateway's store must be a scratch one. It holds this many `items`.
    pub async fn on_stand_in(gateway: &Gateway, items: u64, request: &Request<'_>) -> Result<Self, Error> {
        let Observation {
            method, operation, tenant, policy, requests, response, refusal, read_units, write_units, ..
        } = observe(gateway, request).await?.0;
        let mut least = Capacity::default();
        requests.iter().filter(|it| it.round == 1).for_each(|it| least.merge(&it.footprint.least));
        Ok(Self {
            notes: notes(gateway.schema(), request.method, &requests),
            bindings: bindings(gateway.schema(), request.method),
            supposed: Supposed { items, response, refusal, units: Units { read_units, write_units } },
            least: Units::from(&least),
            method,
            operation,
            tenant,
            policy,
            requests,
        })
    }

    /// A refusal that comes before any request, and so whatever is stored.
    pub fn certain_refusal(&self) -> Option<&Refusal> {
        if self.requests.is_empty() { self.supposed.refusal.as_ref() } else { None }
    }
}
