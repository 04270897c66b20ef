//! One call through a gateway, and all that can be seen of it.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use leadkey_gateway::{Call, Gateway, MethodId, Stream};
use leadkey_grpc::client::{self, Error};
use leadkey_schema::Method;
use leadkey_store::Text;
use prost_reflect::{DynamicMessage, MessageDescriptor};
use serde::Serialize;
use tonic::Status;

use crate::declared;
use crate::policy::{Rule, rules};
use crate::recorder::{Exchange, Recorder};

/// A call as it would arrive.
pub struct Request<'a> {
    pub method: &'a Method,
    pub id: MethodId,
    body: Bytes,
    headers: HeaderMap,
}

#[derive(Debug, Serialize)]
pub struct Observation {
    pub method: Text,
    /// The pattern's, such as `query`.
    pub operation: String,
    pub tenant: Option<Text>,
    pub policy: Vec<Rule>,
    pub requests: Vec<Exchange>,
    pub response: Option<DynamicMessage>,
    pub refusal: Option<Refusal>,
    pub read_units: f64,
    pub write_units: f64,
    /// The values of `leadkey-cache`, `leadkey-age-ms` and `leadkey-session`.
    pub cache: Option<&'static str>,
    pub age_ms: Option<u128>,
    pub session: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Refusal {
    pub code: String,
    pub reason: String,
    pub message: String,
    pub details: Vec<DynamicMessage>,
}

impl<'a> Request<'a> {
    /// `method` is a full name, such as `shop.v1.Shop/GetProduct`. The metadata includes `authorization`.
    pub fn new(gateway: &'a Gateway, method: &str, json: &str, metadata: &[(String, String)]) -> Result<Self, Error> {
        let declared = gateway.schema().methods.iter().find(|declared| declared.name == method);
        let found = declared.zip(gateway.method(&format!("/{method}")));
        let (method, id) = found.ok_or_else(|| format!("there is no method `{method}`"))?;
        let body = client::encode_request(&method.descriptor, json)?;
        let mut headers = HeaderMap::new();
        for (name, value) in metadata {
            let header = name.parse::<HeaderName>().ok().zip(HeaderValue::from_bytes(value.as_bytes()).ok());
            let (name, value) = header.ok_or_else(|| client::bad_metadata(name))?;
            headers.try_append(name, value)?;
        }
        Ok(Self { method, id, body, headers })
    }

    fn call(&self) -> leadkey_error::Result<Call<'_>> {
        Ok(Call { body: self.body.clone(), ..leadkey_grpc::metadata::read(&self.headers)? })
    }

    /// The type that the method's responses decode as.
    pub fn output(&self) -> Result<MessageDescriptor, Error> {
        let output = self.method.descriptor.output();
        let mut pool = output.parent_pool().clone();
        client::learn_error_details(&mut pool)?;
        Ok(pool.get_message_by_name(output.full_name()).unwrap_or(output))
    }
}

/// Makes the call, on whatever store the gateway has. A watch is only opened, and its stream comes with it.
pub async fn observe(gateway: &Gateway, request: &Request<'_>) -> Result<(Observation, Option<Stream>), Error> {
    let (Request { method, id, .. }, call) = (request, request.call()?);
    let caller = gateway.parts().identity.authenticate(call.authorization, call.act_for).await.ok();
    let policy = caller.as_ref().map(|it| rules(gateway.schema(), method, it, &gateway.allowances(*id, it)));
    let recorder = Recorder::over(gateway);
    let recorded = gateway.through(Arc::clone(&recorder) as _);
    let (reply, stream) = match gateway.is_watch(*id) {
        true => recorded.watch(*id, call).await,
        false => (recorded.call(*id, call).await, None),
    };
    let output = request.output()?;
    let response = if stream.is_none() { reply.result.as_ref().ok() } else { None };
    let observation = Observation {
        method: method.name.clone(),
        operation: declared::operation(method),
        tenant: caller.and_then(|caller| caller.tenant.clone()),
        policy: policy.unwrap_or_default(),
        requests: recorder.exchanges(),
        refusal: reply.result.as_ref().err().map(Refusal::from),
        response: response.map(|encoded| DynamicMessage::decode(output, encoded.clone())).transpose()?,
        read_units: reply.read_units,
        write_units: reply.write_units,
        cache: reply.freshness.map(|freshness| freshness.status.name()),
        age_ms: reply.freshness.map(|freshness| freshness.age.as_millis()),
        session: reply.session,
    };
    Ok((observation, stream))
}

impl From<&leadkey_error::Error> for Refusal {
    fn from(error: &leadkey_error::Error) -> Self {
        let status =
            Status::with_details(error.reason().code().into(), "", leadkey_gateway::encode_status(error).into());
        Self {
            code: client::code_name(status.code()),
            reason: error.reason_name().into(),
            message: error.message().into(),
            details: client::details(&status),
        }
    }
}
