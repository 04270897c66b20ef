//! Page tokens: where each shard resumes, sealed to the tenant, the method and its arguments.

use leadkey_error::{Error, Reason, Result};
use leadkey_planner::digest::canonical;
use leadkey_schema::List;
use leadkey_store::{Item, Text, Value};
use serde::{Deserialize, Serialize};

use super::stream::Stream;
use crate::context::Context;

/// What a list has passed, besides each stream's place.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Passed {
    /// The last sort key taken from any of several shards. Each resumes at its own last item, which may be earlier.
    pub reached: Option<Item>,
    /// Which outputs that hold one item have had it.
    pub filled: Vec<bool>,
    /// From a sidecar that reads two forms of the key: whether the token is in the earlier one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_former: Option<bool>,
}

/// For each stream: `None` once it is finished, else the key values that its query does not already fix.
pub(super) type Positions = Vec<Option<Vec<Value>>>;

pub(super) struct PageTokens<'a> {
    pub context: &'a Context,
    pub list: &'a List,
    /// The table's key attributes and the index's.
    pub key_names: &'a [&'a Text],
}

impl PageTokens<'_> {
    pub fn save(&self, streams: &[Stream], passed: &Passed) -> String {
        let position = |stream: &Stream| {
            let values = |item: &Item| self.free_names(stream).filter_map(|name| item.get(name).cloned()).collect();
            (!stream.is_finished()).then(|| stream.position.as_ref().map(values).unwrap_or_default())
        };
        let positions: Positions = streams.iter().map(position).collect();
        self.context.services.parts.sealer.seal(&self.associated_data(streams), &canonical(&(positions, passed)))
    }

    pub fn open(&self, token: &str, streams: &[Stream]) -> Result<(Positions, Passed)> {
        let opened = self.context.services.parts.sealer.open(&self.associated_data(streams), token);
        let read = opened.and_then(|plain| serde_json::from_slice::<(Positions, Passed)>(&plain).ok());
        read.ok_or_else(|| {
            let message =
                "`page_token` is damaged, or was not issued to this tenant for this method and these arguments";
            Error::new(Reason::BadPageToken, message).with_field("page_token")
        })
    }

    pub fn restore(&self, token: &str, streams: &mut [Stream]) -> Result<Passed> {
        let (positions, passed) = self.open(token, streams)?;
        for (stream, position) in streams.iter_mut().zip(positions) {
            stream.exhausted = position.is_none();
            let Some(values) = position.filter(|values| !values.is_empty()) else { continue };
            let free = self.free_names(stream).cloned().zip(values);
            let key: Item = free.chain(stream.fixed_keys().into_iter().flat_map(|equal| equal.clone())).collect();
            stream.start_after(key);
        }
        Ok(Passed { is_former: None, ..passed })
    }

    fn free_names<'s>(&'s self, stream: &'s Stream) -> impl Iterator<Item = &'s Text> {
        self.key_names
            .iter()
            .copied()
            .filter(move |name| stream.fixed_keys().is_none_or(|equal| equal.get(name).is_none()))
    }

    /// The page size may change between pages. The keys are included, so that a changed schema voids its tokens.
    fn associated_data(&self, streams: &[Stream]) -> Vec<u8> {
        let arguments = self.context.permit.arguments([&self.list.page_size, &self.list.page_token]);
        let keys = (self.key_names, self.list.descending, streams.len(), streams.first().and_then(Stream::fixed_keys));
        canonical(&(
            "page",
            self.context.permit.tenant(),
            &self.context.method().name,
            arguments,
            self.context.claims(),
            keys,
        ))
    }
}
