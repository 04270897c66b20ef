//! Reads a file of DynamoDB JSON an item at a time: an array, or items one after another.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use leadkey_store::Item;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{Error, Result};

/// Far above the text of the largest item, however it is escaped and indented.
const ITEM_TEXT_BYTES: usize = 64 << 20;
const READ_BYTES: usize = 1 << 18;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct ItemFile {
    path: PathBuf,
    source: Box<dyn Read + Send>,
    /// Parsing a slice is several times quicker than parsing a reader.
    buffer: Vec<u8>,
    /// How much of the buffer has been parsed.
    parsed: usize,
    line: usize,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Outside,
    ArrayWantsItem,
    ArrayAfterItem,
}

/// A line of DynamoDB's export to S3.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Exported {
    #[serde(rename = "Item")]
    item: Item,
}

impl ItemFile {
    /// A name that ends in `.gz` is decompressed.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::Unreadable { path: path.into(), cause })?;
        let compressed = path.extension().is_some_and(|extension| extension == "gz");
        let source: Box<dyn Read + Send> =
            if compressed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        let mut file =
            Self { path: path.into(), source, buffer: Vec::new(), parsed: 0, line: 1, place: Place::Outside };
        if file.read_more()? && file.buffer.starts_with(BYTE_ORDER_MARK) {
            file.parsed = BYTE_ORDER_MARK.len();
        }
        Ok(file)
    }

    /// The next item, and the line on which it starts.
    pub fn next_item(&mut self) -> Result<Option<(usize, Item)>> {
        loop {
            let next = self.skip_space()?;
            let expected = |what| Err(self.problem(self.line, format!("expected {what}")));
            self.place = match (self.place, next) {
                (Place::Outside, None) => return Ok(None),
                (Place::Outside | Place::ArrayWantsItem, Some(b'{')) => return self.item().map(Some),
                (Place::Outside, Some(b'[')) | (Place::ArrayAfterItem, Some(b',')) => Place::ArrayWantsItem,
                (Place::ArrayWantsItem | Place::ArrayAfterItem, Some(b']')) => Place::Outside,
                (_, None) => return expected("`]`, but the file ends"),
                (Place::ArrayAfterItem, _) => return expected("`,` or `]`"),
                _ => return expected(r#"an item in DynamoDB JSON, such as {"id": {"S": "1"}}, in UTF-8"#),
            };
            self.parsed += 1;
        }
    }

    /// The problem may quote the file, whose control characters must not reach a terminal.
    pub fn problem(&self, line: usize, problem: String) -> Error {
        let shown = |it: char| if it.is_control() { it.escape_debug().to_string() } else { it.to_string() };
        let problem = problem.chars().map(shown).collect();
        Error::BadItem { path: self.path.clone(), line, problem }
    }

    /// At least doubles what is left to parse, so that parsing a long item again takes linear time. False at the end.
    fn read_more(&mut self) -> Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.parsed));
        let wanted = READ_BYTES.max(self.buffer.len()) as u64;
        let read = self.source.by_ref().take(wanted).read_to_end(&mut self.buffer);
        Ok(read.map_err(|cause| Error::Unreadable { path: self.path.clone(), cause })? > 0)
    }

    fn skip_space(&mut self) -> Result<Option<u8>> {
        while self.parsed < self.buffer.len() || self.read_more()? {
            match self.buffer[self.parsed] {
                space if space.is_ascii_whitespace() => self.line += usize::from(space == b'\n'),
                other => return Ok(Some(other)),
            }
            self.parsed += 1;
        }
        Ok(None)
    }

    fn item(&mut self) -> Result<(usize, Item)> {
        let (item, bytes, newlines) = loop {
            let rest = &self.buffer[self.parsed..];
            let error = match <&RawValue>::deserialize(&mut serde_json::Deserializer::from_slice(rest)) {
                Ok(text) => break (parse(text.get()), text.get().len(), text.get().matches('\n').count()),
                Err(error) => error,
            };
            if error.is_eof() && rest.len() >= ITEM_TEXT_BYTES {
                return Err(self.problem(self.line, format!("this item's text is over {} MB", ITEM_TEXT_BYTES >> 20)));
            }
            if !(error.is_eof() && self.read_more()?) {
                return Err(self.located(error));
            }
        };
        let (start, item) = (self.line, item.map_err(|error| self.located(error))?);
        self.parsed += bytes;
        self.line += newlines;
        if self.place == Place::ArrayWantsItem {
            self.place = Place::ArrayAfterItem;
        }
        Ok((start, item))
    }

    /// The parser counts lines from the start of the item.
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

/// An item may itself have an attribute named `Item`, so both readings are tried. The error is that of the one that
/// got further.
fn parse(text: &str) -> serde_json::Result<Item> {
    serde_json::from_str(text).or_else(|bare| match serde_json::from_str::<Exported>(text) {
        Ok(exported) => Ok(exported.item),
        Err(wrapped) if (wrapped.line(), wrapped.column()) > (bare.line(), bare.column()) => Err(wrapped),
        Err(_) => Err(bare),
    })
}
