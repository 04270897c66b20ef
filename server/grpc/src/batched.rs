//! Gathers what a connection writes in one turn into one write to its socket.
//!
//! h2 flushes after every data frame over 256 bytes, and that system call costs more than the rest of a cached read.
//! Nothing waits for a timer: the batch is sent as soon as the connection has no more to do.

use std::future::poll_fn;
use std::io::{ErrorKind, IoSlice, Result};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A batch this large is sent before more is taken, which bounds what a slow reader can make the server hold.
const BATCH_BYTES: usize = 64 << 10;

/// A stream whose flushes are put off until [`drive`](Self::drive) makes them.
pub(crate) struct Batched<S>(Arc<Mutex<Shared<S>>>);

struct Shared<S> {
    stream: S,
    batch: BytesMut,
}

impl<S: AsyncWrite + Unpin> Batched<S> {
    /// One handle for the connection to use, and one to drive it with.
    pub fn pair(stream: S) -> [Self; 2] {
        let shared = Arc::new(Mutex::new(Shared { stream, batch: BytesMut::new() }));
        [Self(shared.clone()), Self(shared)]
    }

    /// Runs the connection until it ends or the stream fails, sending what it wrote after each of its turns.
    pub async fn drive(&self, mut connection: Pin<&mut impl Future>) {
        poll_fn(|context| {
            let ended = connection.as_mut().poll(context).is_ready();
            let failed = matches!(self.0.lock().poll_send(context), Poll::Ready(Err(_)));
            if ended || failed { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

impl<S: AsyncWrite + Unpin> Shared<S> {
    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        while !self.batch.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, &self.batch))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                sent => self.batch.advance(sent),
            }
        }
        // An idle connection holds no buffer.
        self.batch = BytesMut::new();
        Pin::new(&mut self.stream).poll_flush(context)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Batched<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        let (mut shared, bytes) = (self.0.lock(), parts.iter().map(|part| part.len()).sum::<usize>());
        if shared.batch.len() + bytes > BATCH_BYTES {
            ready!(shared.poll_send(context))?;
        }
        let room = BATCH_BYTES.saturating_sub(shared.batch.len());
        shared.batch.reserve(room);
        parts.iter().for_each(|part| shared.batch.extend_from_slice(part));
        Poll::Ready(Ok(bytes))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let mut shared = self.0.lock();
        ready!(shared.poll_send(context))?;
        Pin::new(&mut shared.stream).poll_shutdown(context)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Batched<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<Result<()>> {
        Pin::new(&mut self.0.lock().stream).poll_read(context, buffer)
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn a_slow_reader_gets_every_byte_in_order_before_the_writer_ends() {
        let (near, mut far) = duplex(1000);
        let [mut writer, driver] = Batched::pair(near);
        let sent = Vec::from_iter((0..300_000u32).map(|number| (number % 251) as u8));
        let connection = pin!(async {
            for part in sent.chunks(7000) {
                writer.write_all(part).await.unwrap();
                assert!(writer.0.lock().batch.len() <= BATCH_BYTES);
            }
            writer.read_u8().await.unwrap();
        });
        let reader = async {
            let mut received = vec![0; sent.len()];
            far.read_exact(&mut received).await.unwrap();
            far.write_u8(0).await.unwrap();
            received
        };
        assert!(tokio::join!(driver.drive(connection), reader).1 == sent);
    }
}
