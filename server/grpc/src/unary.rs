//! A call to one of the schema's methods.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use leadkey_gateway::{Error, Gateway, MethodId, Reason, Reply, Result};
use tokio::time::timeout;
use tonic::body::Body;
use tonic::codec::EncodeBody;
use tonic::{Code, Streaming};

use crate::codec::Raw;
use crate::limits::{CountedBody, Share, overloaded};
use crate::{Server, metadata};

/// A caller who stops half way through a request gives up its place after this long.
const RECEIVE_TIME: Duration = Duration::from_secs(10);
const TYPICAL_REQUEST_BYTES: usize = 120;

pub(crate) async fn call(
    server: &Server,
    gateway: &Arc<Gateway>,
    method: MethodId,
    request: Request<Incoming>,
    place: Share,
) -> Response<Body> {
    let (mut head, body) = request.into_parts();
    let span = server.options.tracer.as_ref().and_then(|tracer| tracer.start(&head.headers));
    let mut incoming = Messages::new(server, body);
    let call = incoming.only(&head.headers).await.and_then(|body| {
        let mut call = metadata::read(&head.headers)?;
        call.body = body;
        Ok(call)
    });
    let reply = match call {
        Ok(call) => gateway.call(method, call).await,
        Err(error) => refusal(error),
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
}

impl Messages {
    pub(crate) fn new(server: &Server, body: Incoming) -> Self {
        let limits = &server.options.limits;
        let body = CountedBody::new(body, &server.request_bytes, limits.bytes_in_flight.get());
        let limit = limits.message_bytes.get();
        Self { messages: Streaming::new_request(Raw(TYPICAL_REQUEST_BYTES), body, None, Some(limit)), limit }
    }

    pub(crate) async fn only(&mut self, headers: &HeaderMap) -> Result<Bytes> {
        let Self { messages, limit } = self;
        let bad = |cause: String| Error::new(Reason::BadRequest, cause);
        let two = async { Ok::<_, tonic::Status>((messages.message().await?, messages.message().await?)) };
        match timeout(RECEIVE_TIME, two).await {
            Ok(Ok((Some(message), None))) => Ok(message),
            Ok(Ok(_)) => Err(bad("a request holds exactly one message".into())),
            Ok(Err(status)) if status.code() == Code::OutOfRange => {
                Err(bad(format!("the request is larger than the limit of {limit} bytes (limits.message_bytes)")))
            }
            Ok(Err(status)) if status.code() == Code::Unavailable => Err(overloaded("bytes_in_flight")),
            Ok(Err(_)) if headers.get("grpc-encoding").is_some_and(|encoding| encoding != "identity") => {
                Err(bad("compressed requests are not accepted: turn the client's compression off".into()))
            }
            Ok(Err(status)) => Err(bad(format!("the request is not a gRPC message: {}", status.message()))),
            Err(_) => Err(bad(format!("the request did not arrive within {} seconds", RECEIVE_TIME.as_secs()))),
        }
    }
}

/// Reads to the end of a request that is being refused. Otherwise its stream is reset, and many resets close the
/// connection under the caller's other calls.
pub(crate) async fn discard(mut body: Incoming) {
    let _ = timeout(RECEIVE_TIME, async { while let Some(Ok(_)) = body.frame().await {} }).await;
}

/// A refusal that the gateway never sees, and so cannot count.
pub(crate) fn refusal(error: Error) -> Reply {
    metrics::counter!("leadkey_transport_refusals_total", "reason" => error.reason().name()).increment(1);
    Err(error).into()
}

pub(crate) fn respond(reply: Reply, mut headers: HeaderMap, place: Option<Share>) -> Response<Body> {
    metadata::write(&reply, &mut headers);
    let mut response = Response::new(match reply.result {
        Err(_) => Body::empty(),
        Ok(message) => {
            let codec = Raw(message.len());
            let messages = futures_util::stream::iter([Ok(message)]);
            // The call stays in flight until its response has been handed to the connection.
            Body::new(EncodeBody::new_server(codec, messages, None, Default::default(), None).map_frame(move |frame| {
                let _held = &place;
                frame
            }))
        }
    });
    *response.headers_mut() = headers;
    response
}
