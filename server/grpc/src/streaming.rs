//! A call to a watch: one request, and responses until something ends them.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use http_body_util::StreamBody;
use hyper::body::{Frame, Incoming};
use leadkey_gateway::{Gateway, MethodId, Stream};
use tonic::body::Body;

use crate::limits::{CountGuard, overloaded};
use crate::server::refuse;
use crate::unary::{self, Messages};
use crate::{Server, metadata};

const RESUME_TOKEN: HeaderName = HeaderName::from_static("leadkey-resume-token");

/// It is a call in flight, with a span, only until it is open.
pub(crate) async fn call(
    server: &Server,
    gateway: &Arc<Gateway>,
    method: MethodId,
    request: Request<Incoming>,
    _opening: CountGuard,
) -> Response<Body> {
    let Some(place) = server.streams.take_one(server.options.limits.streams.get()) else {
        return refuse(request, overloaded("streams")).await;
    };
    let (head, body) = request.into_parts();
    let span = server.options.tracer.as_ref().and_then(|tracer| tracer.start(&head.headers));
    let (reply, stream) = match Messages::new(server, &head.headers, body).call(&head.headers).await {
        Ok(call) => gateway.watch(method, call).await,
        Err(error) => (unary::refusal(error), None),
    };
    if let Some(span) = span {
        span.finish(head.uri.path(), &reply);
    }
    stream.map_or_else(|| unary::respond(reply, HeaderMap::new(), None), |stream| respond(stream, place))
}

/// hyper asks for more only when the caller has room for it, so a slow reader holds no more than a send buffer.
fn respond(stream: Stream, place: CountGuard) -> Response<Body> {
    let mut headers = HeaderMap::from_iter([(http::header::CONTENT_TYPE, tonic::metadata::GRPC_CONTENT_TYPE)]);
    headers.extend(HeaderValue::try_from(stream.token()).ok().map(|token| (RESUME_TOKEN, token)));
    let frames = futures_util::stream::unfold(Some(Box::new((stream, place))), async |open| {
        let mut open = open?;
        let (frame, rest) = match open.0.next().await {
            Ok(messages) => (Frame::data(framed(&messages)), Some(open)),
            Err(error) => {
                let mut trailers = HeaderMap::new();
                metadata::write_status(&error, &mut trailers);
                (Frame::trailers(trailers), None)
            }
        };
        Some((Ok::<_, tonic::Status>(frame), rest))
    });
    let mut response = Response::new(Body::new(StreamBody::new(frames)));
    *response.headers_mut() = headers;
    response
}

fn framed(messages: &[Vec<u8>]) -> Bytes {
    let mut data = Vec::with_capacity(messages.iter().map(|message| message.len() + crate::codec::PREFIX_BYTES).sum());
    for message in messages {
        data.extend(unary::prefix(message));
        data.extend_from_slice(message);
    }
    data.into()
}
