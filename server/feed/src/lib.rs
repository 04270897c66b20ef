//! Tables' changes, read once for all who need them.
//!
//! A table is followed while someone watches it, or while the cache relies on it. A task (`ingest`) appends its
//! recent changes to the live buffer (`buffer`), in which each stream has a cursor. A stream that starts before the
//! live buffer does first catches up (`catch_up`), from buffers that a second reader fills.

mod buffer;
mod catch_up;
mod entry;
mod image;
mod ingest;
mod link;
mod settings;
mod table;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use leadkey_auth::Sealer;
use leadkey_cache::Cache;
use leadkey_error::{Error, Reason, Result};
use leadkey_schema::Schema;
use leadkey_store::{ChangeFeed, Text};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::buffer::{Cursor, Next};
pub use self::entry::{Audience, Entry};
pub use self::image::Image;
pub use self::ingest::GaugeGuard;
pub use self::link::FeedLink;
pub use self::settings::Settings;
pub use self::table::{TOKEN_MARKS, TableFeed};

/// How long a table is followed after its last stream has ended, so that the stream can resume from memory.
const LINGER: Duration = Duration::from_secs(60);
const MB: usize = 1 << 20;

/// Where a gateway gets changes from.
#[derive(Clone)]
pub struct FeedSource {
    pub changes: Arc<dyn ChangeFeed>,
    /// Set where sidecars share the backend, and so must share its readers.
    pub link: Option<Arc<dyn FeedLink>>,
    pub settings: Settings,
}

/// The tables that one gateway follows.
pub struct Feeds {
    pub source: FeedSource,
    schema: Arc<Schema>,
    cache: Arc<Cache>,
    sealer: Arc<Sealer>,
    /// Awaited at shutdown, so that a lease is handed over rather than left to lapse.
    tasks: TaskTracker,
    /// By deployed name.
    tables: Mutex<HashMap<Text, Followed>>,
    pub retired: CancellationToken,
    cause: OnceLock<&'static str>,
}

struct Followed {
    feed: Arc<TableFeed>,
    /// Each stream holds a clone.
    streams: Arc<()>,
    until: Instant,
}

/// Keeps a table followed.
pub struct Subscription {
    pub feed: Arc<TableFeed>,
    _stream: Arc<()>,
}

impl Feeds {
    pub fn new(
        source: FeedSource,
        schema: Arc<Schema>,
        cache: Arc<Cache>,
        sealer: Arc<Sealer>,
        tasks: TaskTracker,
    ) -> Arc<Self> {
        Arc::new(Self {
            source,
            schema,
            cache,
            sealer,
            tasks,
            tables: Mutex::default(),
            retired: CancellationToken::new(),
            cause: OnceLock::new(),
        })
    }

    /// Follows a table while the result is held, and in any case for `at_least`.
    pub fn follow(self: &Arc<Self>, table: usize, deployed: &Text, at_least: Duration) -> Subscription {
        let (mut tables, until) = (self.tables.lock(), Instant::now() + at_least.max(LINGER));
        let followed = tables.entry(deployed.clone()).or_insert_with(|| {
            let feed = TableFeed::new(self.clone(), table, deployed.clone());
            self.tasks.spawn(self.clone().run(feed.clone()));
            Followed { feed, streams: Arc::default(), until }
        });
        followed.until = followed.until.max(until);
        Subscription { feed: followed.feed.clone(), _stream: followed.streams.clone() }
    }

    /// Stops reading, and tells every stream to resume.
    pub fn retire(&self, cause: &'static str) {
        self.cause.get_or_init(|| cause);
        self.retired.cancel();
    }

    pub fn check_serving(&self) -> Result<()> {
        match self.cause.get() {
            None => Ok(()),
            Some(cause) => Err(resume(cause, &format!("the sidecar's {cause} has ended the stream"))),
        }
    }

    async fn run(self: Arc<Self>, feed: Arc<TableFeed>) {
        let until_unwanted = async {
            while self.keep_if_wanted(&feed.deployed) {
                feed.forget_old_buffers();
                sleep(LINGER / 4).await;
            }
        };
        tokio::select! {
            biased;
            () = self.retired.cancelled() => self.tables.lock().clear(),
            () = until_unwanted => {}
            never = feed.ingest() => match never {},
        }
        feed.erase();
    }

    fn keep_if_wanted(&self, deployed: &str) -> bool {
        let (mut tables, now) = (self.tables.lock(), Instant::now());
        let Some(followed) = tables.get_mut(deployed) else { return false };
        if Arc::strong_count(&followed.streams) > 1 {
            followed.until = followed.until.max(now + LINGER);
        }
        now < followed.until || tables.remove(deployed).is_none()
    }

    /// Each followed table's part of `feed.buffer_mb`.
    fn buffer_bytes(&self) -> usize {
        (self.source.settings.buffer_mb.get() as usize * MB / self.tables.lock().len().max(1)).max(MB)
    }
}

/// The stream is over, and nothing is lost: the caller goes on from their last token.
pub fn resume(cause: &'static str, happened: &str) -> Error {
    let error = Error::new(Reason::Resume, format!("{happened}; call again with the last `resume_token`"));
    error.with_metadata("cause", cause).with_retry_after(Duration::from_millis(100))
}
