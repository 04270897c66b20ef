//! Counts a request toward `limits.bytes_in_flight` before it is given memory.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::HeaderMap;
use hyper::body::{Body, Frame, Incoming};
use tonic::Status;

use crate::codec::PREFIX_BYTES;
use crate::limits::{Count, CountGuard};

/// Requests up to this size are bounded by their number alone, so that large ones cannot crowd them out.
const UNCOUNTED_BYTES: usize = 16 << 10;

/// A body of one message, counted by the length that it starts with, since the decoder reserves that much at once.
/// Past the limit it fails as `Unavailable`, and at a second message as `AlreadyExists`.
pub(crate) struct CountedBody {
    /// What was read of it beforehand.
    start: Option<Bytes>,
    body: Incoming,
    prefix: [u8; PREFIX_BYTES],
    received: usize,
    metadata_bytes: usize,
    guard: CountGuard,
    limit: usize,
    /// The decoder refuses a longer message.
    pub longest: usize,
}

impl CountedBody {
    pub(crate) fn new(headers: &HeaderMap, body: Incoming, count: &Count, limit: usize, longest: usize) -> Self {
        let metadata_bytes = headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
        let (start, prefix, received) = Default::default();
        Self { start, body, prefix, received, metadata_bytes, guard: count.guard(), limit, longest }
    }

    pub(crate) fn starting_with(self, start: Bytes) -> Self {
        Self { start: Some(start), ..self }
    }

    fn count(&mut self, data: &[u8]) -> Result<(), Status> {
        let before = self.received;
        self.received += data.len();
        self.prefix.iter_mut().skip(before).zip(data).for_each(|(place, byte)| *place = *byte);
        let [_, length @ ..] = self.prefix;
        let length = u32::from_be_bytes(length) as usize;
        if self.received < PREFIX_BYTES || length > self.longest {
            return Ok(());
        }
        if self.received > PREFIX_BYTES + length {
            return Err(Status::already_exists(""));
        }
        let bytes = self.metadata_bytes + length;
        let fits = before >= PREFIX_BYTES || bytes <= UNCOUNTED_BYTES || self.guard.grow_to(bytes, self.limit);
        if fits { Ok(()) } else { Err(Status::unavailable("")) }
    }
}

impl Body for CountedBody {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let this = self.get_mut();
        let frame = match this.start.take() {
            Some(start) => Some(Ok(Frame::data(start))),
            None => ready!(Pin::new(&mut this.body).poll_frame(context)),
        };
        Poll::Ready(frame.map(|frame| {
            let frame = frame.map_err(|error| Status::from_error(error.into()))?;
            this.count(frame.data_ref().map_or(&[], |data| data)).map(|()| frame)
        }))
    }
}
