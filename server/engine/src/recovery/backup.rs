//! Taking a backup of a data directory, whether or not it is being served.

use std::io::{self, Cursor, Read, Write};
use std::path::Path;

use super::frames::{FrameReader, kind};
use super::{Frames, RecoveryError, Result, Window};
use crate::disk::{Directory, Disk};
use crate::error::At;
use crate::view::View;
use crate::{OpenError, Remote, Settings};

/// The bytes of a backup of a data directory, as of the moment at which this was opened.
pub struct BackupReader(Box<dyn Read + Send>);

impl BackupReader {
    /// Asks the process that has the directory open, if one does. Otherwise reads it, and changes none of its data.
    pub fn open(directory: &Path, settings: &Settings) -> Result<Self> {
        settings.check()?;
        if !Directory::has_database(directory) {
            return Err(RecoveryError::NoDatabase(directory.into()));
        }
        Ok(Self(match Disk::open(directory, settings) {
            Err(OpenError::InUse(_)) => Box::new(Remote::new(directory).backup()?),
            disk => {
                let disk = disk?;
                Box::new(Unserved {
                    frames: Frames::of(&View::load(&disk, settings)?, directory).at(directory)?,
                    frame: Cursor::default(),
                    _disk: disk,
                })
            }
        }))
    }
}

impl Read for BackupReader {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.0.read(bytes)
    }
}

struct Unserved {
    frames: Frames,
    frame: Cursor<Vec<u8>>,
    _disk: Disk,
}

impl Read for Unserved {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.frame.position() == self.frame.get_ref().len() as u64 {
            self.frame = Cursor::new(self.frames.next().unwrap_or_default());
        }
        self.frame.read(bytes)
    }
}

/// Copies a backup to `target`, checking it on the way. `progress` is told the bytes so far.
pub fn backup(source: impl Read, target: impl Write, mut progress: impl FnMut(u64)) -> Result<Window> {
    let (mut reader, _, window) = FrameReader::open(Tee(source, target))?;
    while reader.next_frame()?.0 != kind::END {
        progress(reader.bytes_read);
    }
    Ok(window)
}

struct Tee<R, W>(R, W);

impl<R: Read, W: Write> Read for Tee<R, W> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(bytes)?;
        self.1.write_all(&bytes[..count]).map_err(|error| io::Error::other(RecoveryError::Io("write", error)))?;
        Ok(count)
    }
}
