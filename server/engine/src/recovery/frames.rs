//! The backup format: a first line, then frames whose checksums are chained, so that none can be lost or moved.

use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

use fjall::KvPair;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::objects::ObjectFrames;
use super::{RecoveryError, Result, Window};
use crate::format::bytes::{Reader, put_bytes, put_number};
use crate::format::{Head, VERSION, is_a_time, key, micros, time_of};
use crate::view::View;

const FIRST_LINE_PREFIX: &str = "leadkey-backup ";
/// A frame of rows ends at the first row that takes it past this.
pub const FRAME_BYTES: usize = 256 * 1024;
const LARGEST_FRAME_BYTES: u32 = 16 << 20;

/// Frames come in this order. A backup that its source could not finish ends in `FAILURE`.
pub mod kind {
    pub const HEAD: u8 = b'H';
    pub const DATA: u8 = b'D';
    pub const LOG: u8 = b'L';
    /// A file's name, followed by a `PART` for each piece of its contents.
    pub const OBJECT: u8 = b'O';
    pub const PART: u8 = b'P';
    pub const END: u8 = b'E';
    pub const FAILURE: u8 = b'F';
}

type Rows = Box<dyn Iterator<Item = leadkey_store::Result<KvPair>> + Send>;

/// The bytes of a backup of one view, a frame at a time. It keeps the view's files, but not the view.
pub struct Frames {
    head: Option<Vec<u8>>,
    /// The last is next.
    sections: Vec<(u8, Rows)>,
    objects: ObjectFrames,
    /// `None` after the last frame.
    checksum: Option<u64>,
}

impl Frames {
    pub fn of(view: &View, directory: &Path) -> io::Result<Self> {
        let mut head = Vec::new();
        put_number(&mut head, micros(SystemTime::now()).max(view.head.time));
        head.extend(view.head.encode());
        // Tokens are left out: one that was restored could vouch for a transaction that was undone.
        // So are the marks of erased images, along with those images.
        let data = view.rows(key::SIZES.into()..key::place(view.head.last_space, 1 << 32));
        let log = view.unerased_changes(view.head.first_change..view.head.next_change);
        let sections = vec![(kind::LOG, Box::new(log) as Rows), (kind::DATA, Box::new(data))];
        Ok(Self { head: Some(head), sections, objects: ObjectFrames::of(directory)?, checksum: Some(0) })
    }

    fn next_rows(&mut self) -> leadkey_store::Result<(u8, Vec<u8>)> {
        let mut payload = Vec::new();
        let Some((kind, rows)) = self.sections.last_mut() else {
            let unreadable = |error| leadkey_store::Error::Failed(format!("an object cannot be read: {error}"));
            return Ok(self.objects.next_frame().map_err(unreadable)?.unwrap_or((kind::END, payload)));
        };
        let kind = *kind;
        while payload.len() < FRAME_BYTES {
            let Some((key, value)) = rows.next().transpose()? else {
                self.sections.pop();
                break;
            };
            put_bytes(&mut payload, &key);
            put_bytes(&mut payload, &value);
        }
        Ok((kind, payload))
    }
}

impl Iterator for Frames {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        let earlier = self.checksum?;
        let (start, (kind, payload)) = match self.head.take() {
            Some(head) => (format!("{FIRST_LINE_PREFIX}{VERSION}\n"), (kind::HEAD, head)),
            None => (String::new(), self.next_rows().unwrap_or_else(|error| (kind::FAILURE, error.to_string().into()))),
        };
        let checksum = checksum(earlier, kind, &payload);
        self.checksum = if [kind::END, kind::FAILURE].contains(&kind) { None } else { Some(checksum) };
        Some(
            [start.as_bytes(), &[kind], &(payload.len() as u32).to_be_bytes(), &payload, &checksum.to_be_bytes()]
                .concat(),
        )
    }
}

/// Reads a backup and checks it.
pub struct FrameReader<R> {
    source: R,
    checksum: u64,
    pub bytes_read: u64,
}

impl<R: Read> FrameReader<R> {
    pub fn open(source: R) -> Result<(Self, Head, Window)> {
        let mut reader = Self { source, checksum: 0, bytes_read: 0 };
        let mut line = String::new();
        while line.len() < 32 && !line.ends_with('\n') {
            line.push(reader.take::<1>()?[0].into());
        }
        match line.trim_end_matches('\n').strip_prefix(FIRST_LINE_PREFIX).and_then(|number| number.parse::<u32>().ok())
        {
            Some(VERSION) => {}
            Some(found) => {
                return Err(bad(format!("it is in format {found}, and this release reads format {VERSION}")));
            }
            None => return Err(bad("it was not written by `leadkey backup`")),
        }
        let (kind, payload) = reader.next_frame()?;
        let mut payload = Reader(&payload);
        let until = payload
            .number()
            .filter(|until| kind == kind::HEAD && is_a_time(*until))
            .ok_or_else(|| bad("it has no head"))?;
        let head = Head::decode(payload.0)?;
        Ok((reader, head, Window { from: time_of(head.history_from), until: time_of(until) }))
    }

    pub fn next_frame(&mut self) -> Result<(u8, Vec<u8>)> {
        let damaged = bad(format!("it is damaged after byte {}", self.bytes_read));
        let ([kind], length) = (self.take()?, u32::from_be_bytes(self.take()?));
        if length > LARGEST_FRAME_BYTES {
            return Err(damaged);
        }
        let mut payload = vec![0; length as usize];
        self.fill(&mut payload)?;
        self.checksum = checksum(self.checksum, kind, &payload);
        match kind {
            _ if self.take()? != self.checksum.to_be_bytes() => Err(damaged),
            kind::FAILURE => Err(bad(String::from_utf8_lossy(&payload))),
            _ => Ok((kind, payload)),
        }
    }

    fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.bytes_read += bytes.len() as u64;
        self.source.read_exact(bytes).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => bad("it is cut short"),
            _ => error.downcast().unwrap_or_else(|error| RecoveryError::Io("read", error)),
        })
    }
}

pub fn bad(reason: impl Into<String>) -> RecoveryError {
    RecoveryError::BadBackup(reason.into())
}

fn checksum(earlier: u64, kind: u8, payload: &[u8]) -> u64 {
    xxh3_64_with_seed(payload, earlier ^ u64::from(kind))
}
