//! Leases on a table's readers, and a channel for each table's changes.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use leadkey_feed::FeedLink;
use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, RedisResult};
use tokio::time::timeout;

use crate::Settings;

const PATIENCE: Duration = Duration::from_secs(2);

const HOLD: &str = r"
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1";
const RELEASE: &str = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end";

/// It has connections of its own, so that a large batch of changes delays no budget or invalidation.
pub struct SharedFeed {
    client: Client,
    name: String,
    /// Made when first needed, and again after a failure.
    server: Mutex<Option<MultiplexedConnection>>,
}

impl SharedFeed {
    pub fn new(settings: &Settings, base: &std::path::Path) -> Result<Self, String> {
        Ok(Self { client: settings.client(base)?, name: settings.name.clone(), server: Mutex::default() })
    }

    fn script(&self, script: &str, lease: &str, holder: u64) -> Cmd {
        let mut command = redis::cmd("EVAL");
        command.arg(script).arg(1).arg(format!("{}:reader:{lease}", self.name)).arg(holder);
        command
    }

    fn channel(&self, table: &str) -> String {
        format!("{}:changes:{table}", self.name)
    }

    async fn ask<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, String> {
        let known = self.server.lock().clone();
        let answer = in_time(async {
            let mut server = match known {
                Some(server) => server,
                None => {
                    let patient = AsyncConnectionConfig::new().set_response_timeout(Some(PATIENCE));
                    let server = self.client.get_multiplexed_async_connection_with_config(&patient).await?;
                    self.server.lock().insert(server).clone()
                }
            };
            command.query_async(&mut server).await
        });
        answer.await.inspect_err(|_| *self.server.lock() = None)
    }
}

#[async_trait]
impl FeedLink for SharedFeed {
    async fn hold(&self, lease: &str, holder: u64, time: Duration) -> Result<bool, String> {
        self.ask(self.script(HOLD, lease, holder).arg(time.as_millis() as u64)).await
    }

    async fn release(&self, lease: &str, holder: u64) -> Result<(), String> {
        self.ask(&self.script(RELEASE, lease, holder)).await
    }

    async fn publish(&self, table: &str, message: &str) -> Result<(), String> {
        self.ask(redis::cmd("PUBLISH").arg(self.channel(table)).arg(message)).await
    }

    async fn subscribe(&self, table: &str) -> Result<BoxStream<'static, String>, String> {
        in_time(async {
            let mut subscription = self.client.get_async_pubsub().await?;
            subscription.subscribe(self.channel(table)).await?;
            Ok(subscription.into_on_message().map(|message| message.get_payload().unwrap_or_default()).boxed())
        })
        .await
    }
}

async fn in_time<T>(work: impl Future<Output = RedisResult<T>>) -> Result<T, String> {
    timeout(PATIENCE, work).await.map_err(|_| "the server did not answer in time")?.map_err(|error| error.to_string())
}
