//! The metadata of the wire contract: read from a request, written to a response.

use std::time::Duration;

use http::header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue};
use leadkey_error::{Error, Reason, Result};
use leadkey_gateway::{Call, Reply};
use tonic::Status;

const TENANT: HeaderName = HeaderName::from_static("leadkey-tenant");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const SESSION: HeaderName = HeaderName::from_static("leadkey-session");
const TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
const CACHE: HeaderName = HeaderName::from_static("leadkey-cache");
const AGE: HeaderName = HeaderName::from_static("leadkey-age-ms");
const READ_UNITS: HeaderName = HeaderName::from_static("leadkey-read-units");
const WRITE_UNITS: HeaderName = HeaderName::from_static("leadkey-write-units");

/// A call with its metadata and no message yet.
pub fn read(headers: &HeaderMap) -> Result<Call<'_>> {
    let mut call = Call::default();
    let mut timeout = None;
    // One pass over the few that came costs less than a lookup for each that might have.
    for (name, value) in headers {
        let slot = match name {
            _ if name == AUTHORIZATION => &mut call.authorization,
            _ if name == CACHE_CONTROL => &mut call.cache_control,
            _ if name == TIMEOUT => &mut timeout,
            _ if name == TENANT => &mut call.act_for,
            _ if name == IDEMPOTENCY_KEY => &mut call.idempotency_key,
            _ if name == SESSION => &mut call.session,
            _ => continue,
        };
        let text = str::from_utf8(value.as_bytes()).ok().filter(|text| text.is_ascii());
        if slot.replace(text.ok_or_else(|| malformed(name, "must be ASCII"))?).is_some() {
            return Err(malformed(name, "was sent more than once"));
        }
    }
    if let Some(text) = timeout {
        call.timeout =
            Some(parse_timeout(text).ok_or_else(|| malformed(&TIMEOUT, "must be 1 to 8 digits and a unit"))?);
    }
    Ok(call)
}

fn malformed(name: &HeaderName, fault: &str) -> Error {
    Error::new(Reason::BadRequest, format!("the metadata `{name}` {fault}")).with_field(name.as_str())
}

fn parse_timeout(text: &str) -> Option<Duration> {
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    if digits.len() > 8 {
        return None;
    }
    let count = digits.parse::<u32>().ok()?;
    let unit = match unit {
        "H" => Duration::from_hours(1),
        "M" => Duration::from_mins(1),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    Some(unit * count)
}

/// The response's headers. Those of a refusal are its trailers too.
pub(crate) fn write(reply: &Reply, headers: &mut HeaderMap) {
    headers.insert(CONTENT_TYPE, tonic::metadata::GRPC_CONTENT_TYPE);
    if let Some(freshness) = reply.freshness {
        headers.insert(CACHE, HeaderValue::from_static(freshness.status.name()));
        headers.insert(AGE, whole(freshness.age.as_millis() as u64));
    }
    headers.insert(READ_UNITS, units(reply.read_units));
    headers.insert(WRITE_UNITS, units(reply.write_units));
    if let Some(Ok(session)) = reply.session.as_deref().map(HeaderValue::from_str) {
        headers.insert(SESSION, session);
    }
    if let Err(error) = &reply.result {
        write_status(error, headers);
    }
}

pub(crate) fn write_status(error: &Error, headers: &mut HeaderMap) {
    let status = Status::with_details(
        error.reason().code().into(),
        error.message(),
        leadkey_gateway::encode_status(error).into(),
    );
    // Both texts are encoded first, so neither can be an invalid header.
    let _ = status.add_header(headers);
}

fn whole(number: u64) -> HeaderValue {
    if number == 0 { HeaderValue::from_static("0") } else { number.into() }
}

fn units(units: f64) -> HeaderValue {
    if units == 0.5 {
        HeaderValue::from_static("0.5")
    } else if units.fract() == 0.0 {
        whole(units as u64)
    } else {
        HeaderValue::try_from(format!("{}", (units * 1000.0).round() / 1000.0)).unwrap_or_else(|_| whole(0))
    }
}
