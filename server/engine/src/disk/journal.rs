//! Reads fjall's journal without changing it. fjall itself cuts the file at the first entry that it cannot read.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use xxhash_rust::xxh3::Xxh3;

use super::trees::{DATA_ID, LOG_ID};
use crate::format::{Head, key};

const START: u8 = 1;
const ROW: u8 = 2;
const END: u8 = 3;
const MAGIC: [u8; 4] = *b"FJL\x03";

/// One whole commit.
pub struct Batch {
    pub seqno: u64,
    pub head: Head,
    /// How many changes it adds to the log.
    pub changes: u64,
}

pub struct Journal {
    reader: BufReader<File>,
    /// Where the last whole batch ends.
    pub sound_bytes: u64,
    position: u64,
    row: Vec<u8>,
}

impl Journal {
    pub fn open(path: &Path) -> io::Result<Self> {
        let reader = BufReader::with_capacity(256 * 1024, File::open(path)?);
        Ok(Self { reader, sound_bytes: 0, position: 0, row: Vec::new() })
    }

    /// `None` at the end of the file and at the first batch that is not whole.
    pub fn next_batch(&mut self) -> io::Result<Option<Batch>> {
        match self.batch() {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            Ok(Some(batch)) => {
                self.sound_bytes = self.position;
                Ok(Some(batch))
            }
            other => other,
        }
    }

    fn batch(&mut self) -> io::Result<Option<Batch>> {
        if self.take()? != [START] {
            return Ok(None);
        }
        let (rows, seqno) = (u32::from_le_bytes(self.take()?), u64::from_le_bytes(self.take()?));
        let (mut checksum, mut head, mut changes) = (Xxh3::new(), None, 0);
        for _ in 0..rows {
            let (kind, tree, key_length, length, stored_length) =
                (self.take::<3>()?, self.take()?, self.take()?, self.take::<4>()?, self.take()?);
            if kind[0] != ROW || length != stored_length {
                return Ok(None);
            }
            let key_bytes = u16::from_le_bytes(key_length);
            self.take_row(u64::from(key_bytes) + u64::from(u32::from_le_bytes(stored_length)))?;
            for part in [&kind[..], &tree, &key_length, &length, &stored_length, &self.row] {
                checksum.update(part);
            }
            match (u64::from_le_bytes(tree), self.row.split_at_checked(key_bytes.into())) {
                (DATA_ID, Some((key::HEAD, value))) => head = Head::decode(value).ok(),
                (LOG_ID, _) => changes += 1,
                _ => {}
            }
        }
        let whole = self.take()? == [END] && self.take()? == checksum.digest().to_le_bytes() && self.take()? == MAGIC;
        Ok(if whole { head.map(|head| Batch { seqno, head, changes }) } else { None })
    }

    fn take<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.reader.read_exact(&mut bytes)?;
        self.position += N as u64;
        Ok(bytes)
    }

    fn take_row(&mut self, length: u64) -> io::Result<()> {
        self.row.clear();
        self.position += self.reader.by_ref().take(length).read_to_end(&mut self.row)? as u64;
        Ok(())
    }
}
