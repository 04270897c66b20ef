//! Reading whole the files that settings and arguments name. A slip can name a data file or `/dev/urandom`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// For settings, keys, certificates and the like.
pub const SETTINGS_MB: u64 = 16;
/// For what holds items: a model, or a request in JSON.
pub const ITEMS_MB: u64 = 128;

fn read_from(source: impl Read, most_mb: u64) -> io::Result<Vec<u8>> {
    let (most, mut bytes) = (most_mb << 20, Vec::new());
    if source.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {most_mb} MB")));
    }
    Ok(bytes)
}

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    read_from(File::open(path)?, SETTINGS_MB)
}

pub fn read_text(path: &Path, most_mb: u64) -> io::Result<String> {
    text_from(File::open(path)?, most_mb)
}

pub fn text_from(source: impl Read, most_mb: u64) -> io::Result<String> {
    String::from_utf8(read_from(source, most_mb)?).map_err(|_| io::Error::other("it is not UTF-8 text"))
}
