//! The configured store, opened.

use std::sync::Arc;

use anyhow::Result;
use leadkey_dynamodb::DynamoDb;
use leadkey_engine::{Engine, OpenError, Remote, Settings};
use leadkey_schema::redacted;
use leadkey_store::{ChangeFeed, Store, TableAdmin, Value};

use crate::config::{self, Config};

pub struct Backend {
    pub store: Arc<dyn Store>,
    pub admin: Arc<dyn TableAdmin>,
    pub dynamodb: Option<Arc<DynamoDb>>,
    pub engine: Option<Arc<Engine>>,
    /// A command has the engine open, and its history is as old as the last server left it.
    pub is_offline: bool,
}

impl Backend {
    /// For a server.
    pub async fn open(config: &Config) -> Result<Self> {
        Self::connect(config, true).await
    }

    async fn connect(config: &Config, forgets: bool) -> Result<Self> {
        Ok(match config.backend()? {
            config::Backend::Embedded(path, settings) => {
                // Until a schema says which fields are secret, all may be.
                settings.key_mask.set(|_, key| {
                    key.iter().map(|(name, value)| (name.clone(), Value::S(redacted(value).into()))).collect()
                });
                let engine = Arc::new(Engine::open(path, Settings { forgets, ..settings.clone() })?);
                Self {
                    store: engine.clone(),
                    admin: engine.clone(),
                    dynamodb: None,
                    engine: Some(engine),
                    is_offline: !forgets,
                }
            }
            config::Backend::DynamoDb(settings) => Self::of_dynamodb(DynamoDb::connect(settings.clone()).await?),
            config::Backend::Emulator(emulator) => {
                Self::of_dynamodb(DynamoDb::local_emulator(&emulator.endpoint, &emulator.region))
            }
        })
    }

    fn of_dynamodb(dynamodb: DynamoDb) -> Self {
        let dynamodb = Arc::new(dynamodb);
        Self {
            store: dynamodb.clone(),
            admin: dynamodb.clone(),
            dynamodb: Some(dynamodb),
            engine: None,
            is_offline: false,
        }
    }

    /// For a command: where a server has the embedded engine open, works through that server.
    pub async fn attach(config: &Config) -> Result<Self> {
        Self::connect(config, false).await.or_else(|error| match error.downcast_ref() {
            Some(OpenError::InUse(path)) => {
                let remote = Arc::new(Remote::new(path));
                Ok(Self { store: remote.clone(), admin: remote, dynamodb: None, engine: None, is_offline: false })
            }
            _ => Err(error),
        })
    }

    /// A backend that is reached through a server has none.
    pub fn changes(&self) -> Option<Arc<dyn ChangeFeed>> {
        let of_engine = self.engine.clone().map(|engine| engine as Arc<dyn ChangeFeed>);
        of_engine.or(self.dynamodb.clone().map(|dynamodb| dynamodb as Arc<dyn ChangeFeed>))
    }

    pub fn close(&self) {
        if let Some(engine) = &self.engine {
            engine.close();
        }
    }
}
