//! A call to one of the schema's methods.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use leadkey_error::{Error, Reason, Result};
use leadkey_gateway::{Call, Gateway, MethodId, Reply};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tonic::body::Body;
use tonic::{Code, Streaming};

use crate::codec::{PREFIX_BYTES, Raw};
use crate::counted::CountedBody;
use crate::limits::{CountGuard, overloaded};
use crate::{Server, large, metadata};

/// A caller who stops half way through a request gives up its place after this long.
pub(crate) const RECEIVE_TIME: Duration = Duration::from_secs(10);
/// Refused requests count toward no other limit. Beyond this many, only what has already arrived is read.
const DISCARDS_AT_ONCE: usize = 4096;
/// Up to this size, copying a message behind its prefix costs less than a frame of its own.
const COPIED_BYTES: usize = 8 << 10;
const UNCOMPRESSED: u8 = 0;
const TYPICAL_REQUEST_BYTES: usize = 120;

pub(crate) async fn call(
    server: &Server,
    gateway: &Arc<Gateway>,
    method: MethodId,
    request: Request<Incoming>,
    place: CountGuard,
) -> Response<Body> {
    let (mut head, body) = request.into_parts();
    let span = server.options.tracer.as_ref().and_then(|tracer| tracer.start(&head.headers));
    let reply = if gateway.large_request_bytes(method) > 0 {
        // Boxed, so that other calls do not carry its state.
        Box::pin(large::call(server, gateway, method, &head.headers, body)).await
    } else {
        let mut incoming = Messages::new(server, &head.headers, body);
        match incoming.call(&head.headers).await {
            Ok(call) => gateway.call(method, call).await,
            Err(error) => refusal(error),
        }
    };
    if let Some(span) = span {
        span.finish(head.uri.path(), &reply);
    }
    // The request's map has room for the response's headers.
    head.headers.clear();
    respond(reply, head.headers, Some(place))
}

/// The body of a request. Its bytes count as in flight until this is dropped.
pub(crate) struct Messages {
    messages: Streaming<Bytes>,
    limit: usize,
    time: Duration,
}

impl Messages {
    pub(crate) fn new(server: &Server, headers: &HeaderMap, body: Incoming) -> Self {
        let limits = &server.options.limits;
        let (limit, longest) = (limits.bytes_in_flight.get(), limits.message_bytes.get());
        Self::of(CountedBody::new(headers, body, &server.request_bytes, limit, longest), RECEIVE_TIME)
    }

    pub(crate) fn of(body: CountedBody, time: Duration) -> Self {
        let limit = body.longest;
        Self { messages: Streaming::new_request(Raw(TYPICAL_REQUEST_BYTES), body, None, Some(limit)), limit, time }
    }

    pub(crate) async fn call<'a>(&mut self, headers: &'a HeaderMap) -> Result<Call<'a>> {
        let body = self.only(headers).await?;
        Ok(Call { body, ..metadata::read(headers)? })
    }

    pub(crate) async fn only(&mut self, headers: &HeaderMap) -> Result<Bytes> {
        let Self { messages, limit, time } = self;
        let bad = |cause: String| Error::new(Reason::BadRequest, cause);
        let not_one = || bad("a request holds exactly one message".into());
        let two = async { Ok::<_, tonic::Status>((messages.message().await?, messages.message().await?)) };
        match timeout(*time, two).await {
            Ok(Ok((Some(message), None))) => Ok(message),
            Ok(Ok(_)) => Err(not_one()),
            Ok(Err(status)) if status.code() == Code::AlreadyExists => Err(not_one()),
            Ok(Err(status)) if status.code() == Code::OutOfRange => {
                Err(bad(format!("the request is larger than the limit of {limit} bytes (limits.message_bytes)")))
            }
            Ok(Err(status)) if status.code() == Code::Unavailable => Err(overloaded("bytes_in_flight")),
            Ok(Err(_)) if headers.get("grpc-encoding").is_some_and(|encoding| encoding != "identity") => {
                Err(bad("compressed requests are not accepted: turn the client's compression off".into()))
            }
            Ok(Err(status)) => Err(bad(format!("the request is not a gRPC message: {}", status.message()))),
            Err(_) => Err(bad(format!("the request did not arrive within {} seconds", time.as_secs()))),
        }
    }
}

/// Reads to the end of a request that is being refused. Otherwise its stream is reset, and many resets close the
/// connection under the caller's other calls.
pub(crate) async fn discard(mut body: Incoming) {
    static PLACES: Semaphore = Semaphore::const_new(DISCARDS_AT_ONCE);
    let place = PLACES.try_acquire();
    let time = if place.is_ok() { RECEIVE_TIME } else { Duration::ZERO };
    let _ = timeout(time, async { while let Some(Ok(_)) = body.frame().await {} }).await;
}

/// A refusal that the gateway never sees, and so cannot count.
pub(crate) fn refusal(error: Error) -> Reply {
    metrics::counter!("leadkey_transport_refusals_total", "reason" => error.reason().name()).increment(1);
    Err(error).into()
}

pub(crate) fn respond(reply: Reply, mut headers: HeaderMap, place: Option<CountGuard>) -> Response<Body> {
    metadata::write(&reply, &mut headers);
    let mut response = Response::new(match reply.result {
        Err(_) => Body::empty(),
        Ok(message) => {
            // The call stays in flight until its response has been handed to the connection.
            let frames = frames(message).map(move |frame| {
                let _held = &place;
                Ok::<_, tonic::Status>(frame)
            });
            Body::new(StreamBody::new(futures_util::stream::iter(frames)))
        }
    });
    *response.headers_mut() = headers;
    response
}

/// A message and the trailers of success. tonic's encoder would copy the message whatever its size.
fn frames(message: Bytes) -> impl Iterator<Item = Frame<Bytes>> {
    let (copied, rest) =
        if message.len() <= COPIED_BYTES { (&message[..], None) } else { (&[][..], Some(message.clone())) };
    let first = Bytes::from([&prefix(&message), copied].concat());
    let trailers = HeaderMap::from_iter([(tonic::Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    [first].into_iter().chain(rest).map(Frame::data).chain([Frame::trailers(trailers)])
}

pub(crate) fn prefix(message: &[u8]) -> [u8; PREFIX_BYTES] {
    let [a, b, c, d] = (message.len() as u32).to_be_bytes();
    [UNCOMPRESSED, a, b, c, d]
}
