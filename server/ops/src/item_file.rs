//! Reads a file of DynamoDB JSON an item at a time.
//!
//! Items come one after another, in an array, or in an envelope: the output of `aws dynamodb scan` or `query`, or the
//! input of `batch-write-item`.

use std::path::Path;

use leadkey_store::{Item, Text};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::json_stream::JsonStream;
use crate::{Error, Result};

/// The members of an envelope that say nothing of its items.
const METADATA: [&str; 7] = [
    "Count",
    "ScannedCount",
    "ConsumedCapacity",
    "ResponseMetadata",
    "$metadata",
    "ReturnConsumedCapacity",
    "ReturnItemCollectionMetrics",
];

pub struct ItemFile {
    json: JsonStream,
    /// The arrays and envelopes that are open, outermost first.
    open: Vec<Container>,
    /// An element or a member has just ended, so a comma comes before the next.
    needs_comma: bool,
    has_more_pages: bool,
}

/// What a file has next.
pub struct Entry {
    /// Where it starts.
    pub line: usize,
    /// The table that a `batch-write-item` file gives it to.
    pub table: Option<Text>,
    /// `None` is a `DeleteRequest`.
    pub item: Option<Item>,
}

#[derive(PartialEq)]
enum Container {
    Array { table: Option<Text> },
    Envelope,
}

/// A line of DynamoDB's export to S3, or the body of a `PutRequest`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wrapped {
    #[serde(rename = "Item")]
    item: Item,
}

#[derive(Deserialize)]
enum WriteRequest {
    PutRequest(Wrapped),
    DeleteRequest(IgnoredAny),
}

impl ItemFile {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { json: JsonStream::open(path)?, open: Vec::new(), needs_comma: false, has_more_pages: false })
    }

    pub fn next_entry(&mut self) -> Result<Option<Entry>> {
        while self.find_element()? {
            if self.open.last() == Some(&Container::Envelope) {
                self.read_member()?;
            } else if self.open.is_empty() && self.json.take(b'[')? {
                self.enter(Container::Array { table: None });
            } else if let Some(entry) = self.read_object()? {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// Whether the last page of a scan that was read says where the next one starts.
    pub fn has_more_pages(&self) -> bool {
        self.has_more_pages
    }

    pub fn problem(&self, line: usize, problem: String) -> Error {
        self.json.problem(line, problem)
    }

    /// Passes commas and closing brackets. False at the end of the file.
    fn find_element(&mut self) -> Result<bool> {
        while let Some(container) = self.open.last() {
            let close = if *container == Container::Envelope { '}' } else { ']' };
            if self.json.peek()?.is_none() {
                return Err(self.json.expected(&format!("`{close}`, but the file ends")));
            } else if self.json.take(close as u8)? {
                self.open.pop();
                self.needs_comma = true;
            } else if !self.needs_comma {
                return Ok(true);
            } else if self.json.take(b',')? {
                self.needs_comma = false;
            } else {
                return Err(self.json.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(self.json.peek()?.is_some())
    }

    fn enter(&mut self, container: Container) {
        self.open.push(container);
        self.needs_comma = false;
    }

    /// Reads an entry, or enters an envelope.
    fn read_object(&mut self) -> Result<Option<Entry>> {
        if self.json.peek()? != Some(b'{') {
            return Err(self.json.expected(r#"an item in DynamoDB JSON, such as {"id": {"S": "1"}}, in UTF-8"#));
        }
        let line = self.json.line();
        let item = match self.json.buffered_value(parse) {
            Ok(item) => item,
            Err(_) if !self.open.contains(&Container::Envelope) && self.is_at_envelope() => {
                self.json.take(b'{')?;
                self.enter(Container::Envelope);
                self.has_more_pages = false;
                return Ok(None);
            }
            // The item is wrong, or goes on past what has been read.
            Err(_) => self.json.value(parse)?,
        };
        self.needs_comma = true;
        let table = match self.open.last() {
            Some(Container::Array { table }) => table.clone(),
            _ => None,
        };
        Ok(Some(Entry { line, table, item }))
    }

    /// A mistake in the text is left for the reading of an item to report.
    fn is_at_envelope(&mut self) -> bool {
        self.json.look_ahead(|json| has_list_of_items(json, true)).unwrap_or(false)
    }

    fn read_member(&mut self) -> Result<()> {
        let name = self.json.member_name()?;
        if self.json.take(b'[')? {
            self.enter(Container::Array { table: (name != "Items").then(|| name.into()) });
            return Ok(());
        }
        match name.as_str() {
            "RequestItems" if self.open.len() <= 2 && self.json.take(b'{')? => {
                self.enter(Container::Envelope);
                return Ok(());
            }
            "NextToken" | "LastEvaluatedKey" => self.has_more_pages |= self.json.value(|text| Ok(text != "null"))?,
            name if METADATA.contains(&name) => self.json.value(|_| Ok(()))?,
            _ => {
                let problem = format!("`{name}` is no part of a scan's output, nor a list of requests for a table");
                return Err(self.problem(self.json.line(), problem));
            }
        }
        self.needs_comma = true;
        Ok(())
    }
}

/// Whether the next object has `Items` or a table's requests. No item does, since its attributes are all objects.
fn has_list_of_items(json: &mut JsonStream, is_outermost: bool) -> Result<bool> {
    let mut has_member = json.take(b'{')?;
    while has_member {
        let name = json.member_name()?;
        if json.take(b'[')? {
            let is_request = |name: String| name == "PutRequest" || name == "DeleteRequest";
            return Ok(name == "Items" || json.take(b']')? || json.take(b'{')? && is_request(json.member_name()?));
        }
        if is_outermost && name == "RequestItems" {
            return has_list_of_items(json, false);
        }
        json.value(|_| Ok(()))?;
        has_member = json.take(b',')?;
    }
    Ok(false)
}

/// An item may itself have an attribute named `Item` or `PutRequest`, so each reading is tried in turn. The error is
/// that of the one that got furthest.
fn parse(text: &str) -> serde_json::Result<Option<Item>> {
    let further = |first: serde_json::Error, second: serde_json::Error| {
        if (second.line(), second.column()) > (first.line(), first.column()) { second } else { first }
    };
    let error = match serde_json::from_str(text) {
        Ok(item) => return Ok(Some(item)),
        Err(error) => error,
    };
    let error = match serde_json::from_str(text) {
        Ok(Wrapped { item }) => return Ok(Some(item)),
        Err(wrapped) => further(error, wrapped),
    };
    match serde_json::from_str(text) {
        Ok(WriteRequest::PutRequest(Wrapped { item })) => Ok(Some(item)),
        Ok(WriteRequest::DeleteRequest(_)) => Ok(None),
        Err(request) => Err(further(error, request)),
    }
}
