//! A gzip file that another process can go on writing, from any length that this one has reached.
//!
//! Each piece is compressed alone and ends on a byte, so the file is one gzip member: not every reader takes several.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use serde::{Deserialize, Serialize};

/// Deflate, with no name or time.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const EMPTY_LAST_BLOCK: [u8; 2] = [3, 0];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Gzip {
    length: u64,
    checksum: u32,
    /// Modulo 2³², as the format has it.
    text_bytes: u32,
}

impl Gzip {
    pub fn append(&mut self, path: &Path, text: &[u8]) -> io::Result<()> {
        let mut piece = DeflateEncoder::new(Vec::new(), Compression::fast());
        piece.write_all(text)?;
        piece.flush()?;
        self.length = self.write(path, piece.get_ref())?.stream_position()?;
        let mut checksum = crc32fast::Hasher::new_with_initial(self.checksum);
        checksum.update(text);
        (self.checksum, self.text_bytes) = (checksum.finalize(), self.text_bytes.wrapping_add(text.len() as u32));
        Ok(())
    }

    pub fn finish(&self, path: &Path) -> io::Result<()> {
        let end = [&EMPTY_LAST_BLOCK[..], &self.checksum.to_le_bytes(), &self.text_bytes.to_le_bytes()].concat();
        self.write(path, &end)?.sync_all()
    }

    /// Whatever an interrupted run wrote beyond `length` is cut off.
    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<File> {
        let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
        if file.metadata()?.len() < self.length {
            return Err(io::Error::other("part of it has gone since the export began; start over, without --resume"));
        }
        file.set_len(self.length)?;
        file.seek(SeekFrom::End(0))?;
        if self.length == 0 {
            file.write_all(&HEADER)?;
        }
        file.write_all(bytes).map(|()| file)
    }
}
