//! DynamoDB's protocol: JSON over HTTP/1.1.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use memchr::memmem::find;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Pending, Run};

const HEAD: &str = "POST / HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/x-amz-json-1.0\r\n\
    x-amz-date: 20270101T000000Z\r\nauthorization: AWS4-HMAC-SHA256 \
    Credential=dummy/20270101/us-east-1/dynamodb/aws4_request, SignedHeaders=host, Signature=0\r\n";

pub(super) async fn converse(mut socket: TcpStream, run: &Run<'_>) -> Result<()> {
    let mut buffer = Vec::with_capacity(1 << 17);
    while let Some(call) = run.next().await {
        buffer.clear();
        let (operation, length) = (call.method, call.body.len());
        write!(buffer, "{HEAD}x-amz-target: DynamoDB_20120810.{operation}\r\ncontent-length: {length}\r\n\r\n")?;
        buffer.extend(&call.body);
        let pending = Pending::from(call);
        socket.write_all(&buffer).await?;
        buffer.clear();
        let body = loop {
            ensure!(socket.read_buf(&mut buffer).await? > 0, "the server closed the connection");
            if let Some(body) = whole_body(&buffer)? {
                break body;
            }
        };
        ensure!(buffer.starts_with(b"HTTP/1.1 200"), "{operation} failed: {}", String::from_utf8_lossy(body));
        run.finish(pending, body)?;
    }
    Ok(())
}

fn whole_body(response: &[u8]) -> Result<Option<&[u8]>> {
    let Some(end) = find(response, b"\r\n\r\n") else { return Ok(None) };
    let mut headers = str::from_utf8(&response[..end])?.lines();
    let length = headers.find_map(|line| line.strip_prefix("content-length: ")).context("no content-length")?;
    Ok(response[end + 4..].get(..length.parse()?))
}
