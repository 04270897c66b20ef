//! As much of HTTP/2 as unary gRPC calls need.
//!
//! Response headers are not decoded. A refusal has no message, so it fails the check of the reply.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};

use anyhow::{Context, Result, bail, ensure};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::{Call, Pending, Run};

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RESET: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GO_AWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;
const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;

const FRAME_HEAD: usize = 9;
const FRAME_BYTES: usize = 16_384;
const FIRST_WINDOW: usize = 65_535;
const RECEIVE_WINDOW: u32 = 1 << 30;
const READ_BYTES: usize = 1 << 18;
/// The flag and length before each gRPC message.
const MESSAGE_HEAD: usize = 5;

#[derive(Default)]
struct Connection {
    output: BytesMut,
    /// In order of stream id, with the reply so far.
    streams: VecDeque<(u32, Pending, Vec<u8>)>,
    spare_replies: Vec<Vec<u8>>,
    /// Messages that wait for the connection's window. Each stream's own is larger than any message here.
    unsent: VecDeque<(u32, Bytes)>,
    send_window: usize,
    received: u32,
    opened: u32,
    /// The server's settings have come, and with them its larger stream window.
    ready: bool,
}

pub(super) async fn converse(socket: TcpStream, tokens: &[String], run: &Run<'_>) -> Result<()> {
    let mut connection = Connection::new();
    let mut input = BytesMut::new();
    let mut more = true;
    loop {
        while more && connection.ready && connection.streams.len() < run.load.depth {
            match run.next().await {
                Some(call) => connection.start(call, tokens),
                None => more = false,
            }
        }
        if !more && connection.streams.is_empty() {
            return Ok(());
        }
        connection.send_messages();
        if !connection.output.is_empty() {
            let written = unless_blocked(socket.try_write(&connection.output))?;
            connection.output.advance(written.unwrap_or(0));
        }
        let blocked = !connection.output.is_empty();
        socket.ready(if blocked { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE }).await?;
        input.reserve(READ_BYTES);
        ensure!(unless_blocked(socket.try_read_buf(&mut input))? != Some(0), "the server closed the connection");
        while let Some((kind, flags, stream, payload)) = whole_frame(&input) {
            connection.receive(kind, flags, stream, payload, run)?;
            input.advance(FRAME_HEAD + payload.len());
        }
        // A busy connection is always readable, and must not keep the others from their turn.
        tokio::task::yield_now().await;
    }
}

impl Connection {
    fn new() -> Self {
        let mut connection = Self { send_window: FIRST_WINDOW, ..Self::default() };
        connection.output.put_slice(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
        let initial_window_size = [&[0, 4], &RECEIVE_WINDOW.to_be_bytes()[..]].concat();
        connection.frame(SETTINGS, 0, 0, &initial_window_size);
        connection.frame(WINDOW_UPDATE, 0, 0, &RECEIVE_WINDOW.to_be_bytes());
        connection
    }

    fn start(&mut self, call: Call, tokens: &[String]) {
        let stream = 2 * self.opened + 1;
        self.opened += 1;
        // From HPACK's static table: POST and http, then the names :path, :authority, content-type and authorization.
        let mut block = Vec::with_capacity(1024);
        block.extend([0x83, 0x86]);
        header(&mut block, &[0x04], &["/bench.Docs/", call.method]);
        header(&mut block, &[0x01], &["localhost"]);
        header(&mut block, &[0x0f, 0x10], &["application/grpc"]);
        header(&mut block, &[0x0f, 0x08], &[&tokens[call.tenant as usize]]);
        header(&mut block, b"\x00\x02te", &["trailers"]);
        header(&mut block, b"\x00\x0cgrpc-timeout", &["30S"]);
        if let Some(key) = &call.idempotency_key {
            header(&mut block, b"\x00\x0fidempotency-key", &[key]);
        }
        self.frame(HEADERS, END_HEADERS, stream, &block);
        self.unsent
            .push_back((stream, [&[0], &(call.body.len() as u32).to_be_bytes()[..], &call.body].concat().into()));
        self.streams.push_back((stream, call.into(), self.spare_replies.pop().unwrap_or_default()));
        self.send_messages();
    }

    fn send_messages(&mut self) {
        while self.send_window > 0
            && let Some((stream, mut message)) = self.unsent.pop_front()
        {
            let part = message.split_to(message.len().min(FRAME_BYTES).min(self.send_window));
            self.send_window -= part.len();
            self.frame(DATA, if message.is_empty() { END_STREAM } else { 0 }, stream, &part);
            if !message.is_empty() {
                self.unsent.push_front((stream, message));
            }
        }
    }

    fn receive(&mut self, kind: u8, flags: u8, stream: u32, mut payload: &[u8], run: &Run<'_>) -> Result<()> {
        let place = self.streams.binary_search_by_key(&stream, |(id, ..)| *id);
        match (kind, place) {
            (DATA, Ok(place)) => {
                self.streams[place].2.extend_from_slice(payload);
                self.received += payload.len() as u32;
                if self.received > RECEIVE_WINDOW / 2 {
                    let received = std::mem::take(&mut self.received);
                    self.frame(WINDOW_UPDATE, 0, 0, &received.to_be_bytes());
                }
            }
            (HEADERS, Ok(place)) if flags & END_STREAM != 0 => {
                let (_, pending, mut reply) = self.streams.remove(place).context("no such stream")?;
                let message = reply.get(MESSAGE_HEAD..).with_context(|| format!("{} was refused", pending.method))?;
                run.finish(pending, message)?;
                reply.clear();
                self.spare_replies.push(reply);
            }
            (SETTINGS, _) if flags & ACK == 0 => {
                self.ready = true;
                self.frame(SETTINGS, ACK, 0, &[]);
            }
            (PING, _) if flags & ACK == 0 => self.frame(PING, ACK, 0, payload),
            (WINDOW_UPDATE, _) if stream == 0 => self.send_window += payload.try_get_u32()? as usize,
            (RESET, Ok(_)) | (GO_AWAY, _) => bail!("the server ended a stream or the connection: {payload:?}"),
            _ => {}
        }
        Ok(())
    }

    fn frame(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        self.output.put_uint(payload.len() as u64, 3);
        self.output.put_slice(&[kind, flags]);
        self.output.put_u32(stream);
        self.output.put_slice(payload);
    }
}

/// A literal that is neither indexed nor Huffman-coded: the cheapest form for a server to read.
fn header(block: &mut Vec<u8>, name: &[u8], value: &[&str]) {
    block.extend(name);
    let length = value.iter().map(|part| part.len()).sum::<usize>();
    block.push(length.min(127) as u8);
    if let Some(rest) = length.checked_sub(127) {
        prost::encoding::encode_varint(rest as u64, block);
    }
    value.iter().for_each(|part| block.extend(part.as_bytes()));
}

fn whole_frame(input: &[u8]) -> Option<(u8, u8, u32, &[u8])> {
    let (mut head, rest) = input.split_at_checked(FRAME_HEAD)?;
    let payload = rest.get(..head.get_uint(3) as usize)?;
    Some((head.get_u8(), head.get_u8(), head.get_u32(), payload))
}

fn unless_blocked(outcome: io::Result<usize>) -> io::Result<Option<usize>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        outcome => outcome.map(Some),
    }
}
