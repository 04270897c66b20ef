//! A change, taken apart once for every stream that will see it.

use bytes::Bytes;
use leadkey_schema::types::ScopeSet;
use leadkey_schema::{MOVED_AWAY, MOVED_IN, Schema};
use leadkey_store::{FeedPosition, Item, ItemChange, Mark};
use parking_lot::Mutex;

use crate::Image;

/// What an entry takes besides its items.
const OVERHEAD: usize = 1024;
/// A decoded item takes about twice its size, and the responses kept with it take as much again.
const WEIGHT_PER_BYTE: usize = 4;

pub struct Entry {
    pub mark: Mark,
    pub expired: bool,
    /// The old and the new. An item of no entity has none.
    pub images: [Option<Image>; 2],
    /// Where a stream that has had this change resumes.
    pub position: FeedPosition,
    bytes: usize,
    responses: Mutex<Vec<(Audience, Bytes)>>,
}

/// All that a change's response depends on, apart from its token.
#[derive(Clone, Copy, PartialEq)]
pub struct Audience {
    pub method: usize,
    pub scopes: ScopeSet,
    /// Which images are the caller's and meet their conditions.
    pub seen: [bool; 2],
}

impl Entry {
    pub fn new(schema: &Schema, table: usize, change: ItemChange, position: FeedPosition) -> Self {
        let (bytes, has) = (change.size(), |item: &Item, flag| item.get(flag).is_some());
        // No caller sees an item leave its former key, or arrive at the present one.
        let items = match [change.old, change.new] {
            [None, Some(new)] if has(&new, MOVED_IN) => [None, None],
            [_, Some(new)] if has(&new, MOVED_AWAY) => [None, None],
            [old, new] => [old.filter(|old| !has(old, MOVED_AWAY)), new],
        };
        Self {
            bytes,
            images: items.map(|item| Image::new(schema, table, item?)),
            mark: change.mark,
            expired: change.expired,
            position,
            responses: Mutex::default(),
        }
    }

    pub fn weight(&self) -> usize {
        OVERHEAD + WEIGHT_PER_BYTE * self.bytes
    }

    /// The topics whose streams may want it.
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        let [old, new] = self.images.each_ref().map(|image| image.as_ref().map(Image::topic));
        old.into_iter().chain(if new == old { None } else { new })
    }

    pub fn response(&self, audience: Audience) -> Option<Bytes> {
        self.responses.lock().iter().find(|(kept, _)| *kept == audience).map(|(_, response)| response.clone())
    }

    /// Keeps a response for other streams, if the entry's weight covers it.
    pub fn keep(&self, audience: Audience, response: &Bytes) {
        let mut responses = self.responses.lock();
        let bytes: usize = responses.iter().map(|(_, kept)| kept).chain([response]).map(|it| it.len() + 64).sum();
        if bytes <= self.weight() / 2 {
            responses.push((audience, response.clone()));
        }
    }
}
