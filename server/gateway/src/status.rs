//! A refusal as a `google.rpc.Status`.

use leadkey_error::{Error, Reason};
use prost::Message;
use tonic_types::pb;

/// For a call's trailers, or one outcome of a batch.
pub fn encode_status(error: &Error) -> Vec<u8> {
    let message = || error.message().to_owned();
    let metadata = error.metadata().iter().map(|(key, value)| (key.to_string(), value.clone()));
    let info = pb::ErrorInfo {
        reason: error.reason_name().into(),
        domain: "leadkey".into(),
        metadata: metadata
            .chain(error.field().map(|field| ("field".into(), field.into())))
            .chain(error.budget().map(|budget| ("budget".into(), budget.into())))
            .collect(),
    };
    let mut details = vec![detail("ErrorInfo", &info)];
    if error.reason() == Reason::BadRequest {
        let field = error.field().unwrap_or_default().into();
        let violation = pb::bad_request::FieldViolation { field, description: message(), ..Default::default() };
        details.push(detail("BadRequest", &pb::BadRequest { field_violations: vec![violation] }));
    }
    if let Some(budget) = error.budget() {
        let violation =
            pb::quota_failure::Violation { subject: budget.into(), description: message(), ..Default::default() };
        details.push(detail("QuotaFailure", &pb::QuotaFailure { violations: vec![violation] }));
    }
    if let Some(delay) = error.retry_after() {
        details.push(detail("RetryInfo", &pb::RetryInfo { retry_delay: delay.try_into().ok() }));
    }
    pb::Status { code: error.reason().code(), message: message(), details }.encode_to_vec()
}

fn detail(name: &str, message: &impl Message) -> prost_types::Any {
    prost_types::Any { type_url: format!("type.googleapis.com/google.rpc.{name}"), value: message.encode_to_vec() }
}
