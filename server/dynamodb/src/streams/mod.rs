//! DynamoDB Streams as a [`ChangeFeed`].

mod api;
mod clock;
mod lineage;
mod reader;
mod shard;

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_sdk_dynamodb::primitives::DateTime;
use aws_sdk_dynamodb::types::StreamViewType;
use leadkey_store::{ChangeFeed, Error, FeedPosition, FeedReader, FeedStart, Result, micros};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) use self::api::Api;
use self::api::Stream;
use self::reader::Reader;
use crate::DynamoDb;

const SECOND: u64 = 1_000_000;
/// A minute short of DynamoDB's, since a start that is too old is moved forward without a word.
const RETENTION: Duration = Duration::from_mins(24 * 60 - 1);
/// `LATEST` names no place that another reader could find, so "now" is a time safely before it.
const RECENT: Duration = Duration::from_secs(30);
/// A stream that began this soon after its table has all the table's changes.
const WITH_THE_TABLE: u64 = 60 * SECOND;

#[async_trait]
impl ChangeFeed for DynamoDb {
    async fn follow(&self, table: &str, start: FeedStart) -> Result<Option<Box<dyn FeedReader>>> {
        let description = self.description(table).await?;
        let has_images = description.stream_specification().is_some_and(|stream| {
            stream.stream_enabled() && stream.stream_view_type() == Some(&StreamViewType::NewAndOldImages)
        });
        let no_stream = || {
            Error::Failed(format!(
                "table `{table}` has no stream of NEW_AND_OLD_IMAGES; `leadkey table apply` turns one on"
            ))
        };
        if !has_images {
            return Err(no_stream());
        }
        let arn = description.latest_stream_arn().ok_or_else(no_stream)?;
        let (stream, id) = (Stream { api: self.streams.clone(), arn: arn.into() }, xxh3_64(arn.as_bytes()).max(1));
        let listing = Some(stream.list_all().await?).filter(|listing| !listing.disabled).ok_or_else(no_stream)?;
        let clock = &self.streams.clock;
        let position = match start {
            FeedStart::Oldest => FeedPosition { floor: clock.ago(RETENTION - RECENT), ..FeedPosition::default() },
            FeedStart::Recent => FeedPosition { floor: clock.ago(RECENT), ..FeedPosition::default() },
            FeedStart::After(position) => {
                let table_began = description.creation_date_time().map_or(0, whole_seconds);
                let is_before_the_stream = position.stream == 0
                    && position.floor < listing.began
                    && listing.began > table_began + WITH_THE_TABLE;
                if !position.is_in(id) || clock.is_trimmed(position.floor) || is_before_the_stream {
                    return Ok(None);
                }
                position
            }
        };
        Ok(Some(Box::new(Reader::new(stream, FeedPosition { stream: id, ..position }, listing.shards))))
    }

    /// A record's time is rounded down to the second.
    fn position_at(&self, time: SystemTime) -> FeedPosition {
        FeedPosition { floor: micros(time) / SECOND * SECOND, ..FeedPosition::default() }
    }
}

fn whole_seconds(time: &DateTime) -> u64 {
    u64::try_from(time.secs()).unwrap_or(0).saturating_mul(SECOND)
}
