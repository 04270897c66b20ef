//! The configured store, opened.

use std::sync::Arc;

use anyhow::Result;
use leadkey_dynamodb::DynamoDb;
use leadkey_engine::Engine;
use leadkey_store::{Store, TableAdmin};

use crate::config::{self, Config};

pub struct Backend {
    pub store: Arc<dyn Store>,
    pub admin: Arc<dyn TableAdmin>,
    pub dynamodb: Option<Arc<DynamoDb>>,
    pub engine: Option<Arc<Engine>>,
}

impl Backend {
    pub async fn open(config: &Config) -> Result<Self> {
        Ok(match config.backend()? {
            config::Backend::Embedded(path, settings) => {
                let engine = Arc::new(Engine::open(path, settings.clone())?);
                Self { store: engine.clone(), admin: engine.clone(), dynamodb: None, engine: Some(engine) }
            }
            config::Backend::DynamoDb(settings) => {
                let dynamodb = Arc::new(DynamoDb::connect(settings.clone()).await?);
                Self { store: dynamodb.clone(), admin: dynamodb.clone(), dynamodb: Some(dynamodb), engine: None }
            }
        })
    }

    pub fn close(&self) {
        if let Some(engine) = &self.engine {
            engine.close();
        }
    }
}
