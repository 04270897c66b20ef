//! Reads a JSON file a token or a value at a time, so that a file of any size fits in memory, and counts its lines.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Error, Result};

/// Far above the text of the largest item, however it is escaped and indented.
const VALUE_BYTES: usize = 64 << 20;
const READ_BYTES: usize = 1 << 18;

pub struct JsonStream {
    path: PathBuf,
    source: Box<dyn Read + Send>,
    /// Parsing a slice is several times quicker than parsing a reader.
    buffer: Vec<u8>,
    /// How much of the buffer has been parsed.
    parsed: usize,
    line: usize,
    /// While it is set, the parsed part of the buffer is kept.
    is_looking_ahead: bool,
}

impl JsonStream {
    /// A name that ends in `.gz` is decompressed. A byte order mark says that the text is UTF-16, as PowerShell saves it.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::Unreadable { path: path.into(), cause })?;
        let compressed = path.extension().is_some_and(|extension| extension == "gz");
        let bytes: Box<dyn Read + Send> = if compressed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        // UTF-8 is passed through, so that the parser refuses a bad byte which the decoder would replace.
        let source = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes));
        Ok(Self { path: path.into(), source, buffer: Vec::new(), parsed: 0, line: 1, is_looking_ahead: false })
    }

    pub fn line(&self) -> usize {
        self.line
    }

    /// Skips white space, and gives the next byte without taking it.
    pub fn peek(&mut self) -> Result<Option<u8>> {
        while self.parsed < self.buffer.len() || self.read_more()? {
            match self.buffer[self.parsed] {
                space if space.is_ascii_whitespace() => self.line += usize::from(space == b'\n'),
                other => return Ok(Some(other)),
            }
            self.parsed += 1;
        }
        Ok(None)
    }

    /// Takes the next byte if it is this one.
    pub fn take(&mut self, byte: u8) -> Result<bool> {
        let is_next = self.peek()? == Some(byte);
        self.parsed += usize::from(is_next);
        Ok(is_next)
    }

    /// Takes the name of an object's member, and the colon after it.
    pub fn member_name(&mut self) -> Result<String> {
        let name = self.value(|text| serde_json::from_str(text))?;
        if self.take(b':')? { Ok(name) } else { Err(self.expected("`:`")) }
    }

    /// Takes the next value, and gives what `parse` makes of its text.
    pub fn value<T>(&mut self, parse: impl Fn(&str) -> serde_json::Result<T>) -> Result<T> {
        self.peek()?;
        loop {
            let rest = &self.buffer[self.parsed..];
            // A number at the end of the buffer may go on in the next read.
            let is_cut_short = match first_value(rest) {
                Ok(text) => text.len() == rest.len() && text.ends_with(|last: char| last.is_ascii_digit()),
                Err(error) => error.is_eof(),
            };
            if !is_cut_short || !self.read_more()? {
                return self.buffered_value(parse).map_err(|error| self.located(error));
            }
        }
    }

    /// As [`Self::value`], but reads no more of the file. After a failure nothing has been taken.
    pub fn buffered_value<T>(&mut self, parse: impl Fn(&str) -> serde_json::Result<T>) -> serde_json::Result<T> {
        let text = first_value(&self.buffer[self.parsed..])?;
        let value = parse(text)?;
        self.line += text.matches('\n').count();
        self.parsed += text.len();
        Ok(value)
    }

    /// Gives back whatever `look` takes.
    pub fn look_ahead<T>(&mut self, look: impl FnOnce(&mut Self) -> T) -> T {
        self.buffer.drain(..std::mem::take(&mut self.parsed));
        let line = self.line;
        self.is_looking_ahead = true;
        let seen = look(self);
        (self.parsed, self.line, self.is_looking_ahead) = (0, line, false);
        seen
    }

    pub fn expected(&self, what: &str) -> Error {
        self.problem(self.line, format!("expected {what}"))
    }

    /// The problem may quote the file, whose control characters must not reach a terminal.
    pub fn problem(&self, line: usize, problem: String) -> Error {
        let shown = |it: char| if it.is_control() { it.escape_debug().to_string() } else { it.to_string() };
        let problem = problem.chars().map(shown).collect();
        Error::BadItem { path: self.path.clone(), line, problem }
    }

    /// At least doubles what is left to parse, so that parsing a long value again takes linear time. False at the end.
    fn read_more(&mut self) -> Result<bool> {
        if !self.is_looking_ahead {
            self.buffer.drain(..std::mem::take(&mut self.parsed));
        }
        if self.buffer.len() >= VALUE_BYTES {
            return Err(self.problem(self.line, format!("this item's text is over {} MB", VALUE_BYTES >> 20)));
        }
        let wanted = READ_BYTES.max(self.buffer.len()) as u64;
        let read = self.source.by_ref().take(wanted).read_to_end(&mut self.buffer);
        Ok(read.map_err(|cause| Error::Unreadable { path: self.path.clone(), cause })? > 0)
    }

    /// The parser counts lines from the start of the value.
    fn located(&self, error: serde_json::Error) -> Error {
        let message = error.to_string();
        let problem = message.rsplit_once(" at line ").map_or(message.as_str(), |(problem, _)| problem);
        let problem = if problem == "invalid unicode code point" { "the text is not UTF-8" } else { problem };
        match error.line() {
            0 | 1 => self.problem(self.line, problem.into()),
            within => self
                .problem(self.line + within - 1, format!("{problem}, in the item that starts on line {}", self.line)),
        }
    }
}

fn first_value(json: &[u8]) -> serde_json::Result<&str> {
    <&RawValue>::deserialize(&mut serde_json::Deserializer::from_slice(json)).map(RawValue::get)
}
