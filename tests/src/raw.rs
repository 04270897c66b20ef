//! HTTP/2 with no gRPC library, for callers that stall as they send or read.

use bytes::Bytes;
use h2::SendStream;
use h2::client::{ResponseFuture, SendRequest};
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

use crate::{Caller, Refusal, Sidecar};

/// With less, the library would hang up on a thousand small responses that are left unread.
const WINDOW: u32 = 1 << 20;

/// Closed when dropped. It reads no response's body.
pub struct RawConnection {
    client: SendRequest<Bytes>,
    driver: AbortOnDropHandle<Result<(), h2::Error>>,
}

pub struct RawCall {
    response: ResponseFuture,
    request: SendStream<Bytes>,
    /// Kept, since dropping it cancels the call.
    unread: Option<h2::RecvStream>,
}

impl RawConnection {
    pub async fn to(sidecar: &Sidecar) -> Self {
        let socket = TcpStream::connect(sidecar.listening("grpc")).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let (client, connection) =
            h2::client::Builder::new().initial_connection_window_size(WINDOW).handshake(socket).await.unwrap();
        Self { client, driver: AbortOnDropHandle::new(tokio::spawn(connection)) }
    }

    /// Sends the headers of a call to `path`, with the caller's metadata.
    pub async fn begin(&mut self, caller: &Caller, path: &str) -> RawCall {
        let head = http::Request::post(format!("http://localhost{path}"));
        let head = caller.metadata.iter().fold(head, |head, (name, value)| head.header(name, value));
        std::future::poll_fn(|context| self.client.poll_ready(context)).await.unwrap();
        let (response, request) = self.client.send_request(head.body(()).unwrap(), false).unwrap();
        RawCall { response, request, unread: None }
    }

    pub fn is_closed(&self) -> bool {
        self.driver.is_finished()
    }
}

impl RawCall {
    /// Sends the length of a message, and none of it.
    pub fn announce(mut self, bytes: usize) -> Self {
        self.send(&[&[0][..], &(bytes as u32).to_be_bytes()].concat(), false);
        self
    }

    /// Sends a whole request.
    pub fn with_message(self, message: &[u8]) -> Self {
        let mut call = self.announce(message.len());
        call.send(message, true);
        call
    }

    /// A call that has already been refused takes no more, which its outcome shows.
    pub fn send(&mut self, bytes: &[u8], is_last: bool) {
        let _ = self.request.send_data(Bytes::copy_from_slice(bytes), is_last);
    }

    /// Waits for the response's headers. They hold the refusal, if it is one.
    pub async fn refusal(&mut self) -> Option<Refusal> {
        let (head, body) = (&mut self.response).await.unwrap().into_parts();
        self.unread = Some(body);
        tonic::Status::from_header_map(&head.headers).map(|status| Refusal::decode(&status))
    }
}
