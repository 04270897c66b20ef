//! Receiving the request of a method that takes large values.
//!
//! A message starts with its length. A long one is read no further until its caller is known and their tenant has
//! memory for it.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use leadkey_error::{Error, Reason};
use leadkey_gateway::memory::{UNCOUNTED_BYTES, WAITING_REQUESTS};
use leadkey_gateway::{Call, Gateway, MethodId, Reply};
use tokio::time::{Instant, timeout};

use crate::codec::PREFIX_BYTES;
use crate::counted::CountedBody;
use crate::limits::Count;
use crate::unary::{Messages, RECEIVE_TIME, discard, refusal};
use crate::{Server, metadata};

/// What a client may send of one request before any of it is read.
pub(crate) const STREAM_WINDOW: u32 = 1 << 20;
/// Requests that wait for memory must leave some of a connection's window to the others on it.
pub(crate) const CONNECTION_WINDOW: u32 = (WAITING_REQUESTS + 8) * STREAM_WINDOW;

pub(crate) async fn call(
    server: &Server,
    gateway: &Arc<Gateway>,
    method: MethodId,
    headers: &HeaderMap,
    body: Incoming,
) -> Reply {
    match receive(server, gateway, method, headers, body).await {
        Ok((call, _in_flight)) => gateway.call(method, call).await,
        Err(refusal) => refusal,
    }
}

async fn receive<'a>(
    server: &Server,
    gateway: &Arc<Gateway>,
    method: MethodId,
    headers: &'a HeaderMap,
    mut body: Incoming,
) -> Result<(Call<'a>, Messages), Reply> {
    let (began, limits) = (Instant::now(), &server.options.limits);
    let (start, limit) = (start_of(&mut body).await, limits.message_bytes.get() + gateway.large_request_bytes(method));
    let length =
        start.get(1..PREFIX_BYTES).and_then(|length| length.try_into().ok()).map_or(0, u32::from_be_bytes) as usize;
    let admitted = async {
        let mut call = metadata::read(headers).map_err(refusal)?;
        if length > limit {
            let cause = format!(
                "the request is larger than the limit of {limit} bytes (limits.message_bytes, and the `max_size` of each large field)"
            );
            return Err(refusal(Error::new(Reason::BadRequest, cause)));
        }
        if length > UNCOUNTED_BYTES {
            call.reservation = Some(
                gateway.reserve_request_memory(method, &call, length).await.map_err(|error| Reply::from(Err(error)))?,
            );
        }
        Ok(call)
    };
    let mut call = match admitted.await {
        Ok(call) => call,
        Err(reply) => {
            discard(body).await;
            return Err(reply);
        }
    };
    // A request that has its own reservation does not crowd out those of other tenants and methods.
    let count = if call.reservation.is_some() { &Count::default() } else { &server.request_bytes };
    let body = CountedBody::new(headers, body, count, limits.bytes_in_flight.get(), length).starting_with(start);
    let mut messages = Messages::of(body, RECEIVE_TIME + Duration::from_secs(length as u64 >> 20));
    call.body = messages.only(headers).await.map_err(refusal)?;
    call.timeout = call.timeout.map(|timeout| timeout.saturating_sub(began.elapsed()));
    Ok((call, messages))
}

/// At least the prefix, unless the request ends or stalls first.
async fn start_of(body: &mut Incoming) -> Bytes {
    let mut start = BytesMut::new();
    let read = async {
        while start.len() < PREFIX_BYTES
            && let Some(Ok(frame)) = body.frame().await
        {
            start.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
        }
    };
    let _ = timeout(RECEIVE_TIME, read).await;
    start.freeze()
}
