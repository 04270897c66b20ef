//! The client of the control socket.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use leadkey_store::{Batch, Error, Hits, IndexDefinition, Item, ItemKey, Metered, Page, Query, Result, Scan, Search};
use leadkey_store::{ChangeLog, ImageId, LogPage, Store, TableAdmin, TableDefinition, Text, Write};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Request, at_socket};
use crate::PartitionReport;

/// The engine that another process has open in a data directory.
#[derive(Clone)]
pub struct Remote(PathBuf);

impl Remote {
    pub fn new(directory: impl AsRef<Path>) -> Self {
        Self(directory.as_ref().into())
    }

    /// As [`Engine::partitions`](crate::Engine::partitions).
    pub async fn partitions(&self) -> Result<Vec<PartitionReport>> {
        self.call(Request::Partitions).await
    }

    pub(crate) fn backup(&self) -> Result<UnixStream> {
        let send = || {
            let connection = at_socket(&self.0, UnixStream::connect)?;
            serde_json::to_writer(&connection, &Request::Backup)?;
            connection.shutdown(Shutdown::Write).map(|()| connection)
        };
        send().map_err(|error| self.unsent(&error))
    }

    /// On the caller's thread: each thread of a pool would keep a heap as large as the largest page that it had read.
    async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        let send = async {
            let connection = at_socket(&self.0, UnixStream::connect)?;
            connection.set_nonblocking(true)?;
            let mut connection = tokio::net::UnixStream::from_std(connection)?;
            connection.write_all(&serde_json::to_vec(&request)?).await?;
            connection.shutdown().await.map(|()| connection)
        };
        let (mut connection, mut text) = (send.await.map_err(|error| self.unsent(&error))?, Vec::new());
        let reply = connection.read_to_end(&mut text).await.and_then(|_| Ok(serde_json::from_slice(&text)?));
        reply.unwrap_or_else(|error| Err(Error::Unknown(self.explain(&error))))
    }

    fn unsent(&self, error: &io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::PermissionDenied => Error::Failed(self.explain(error)),
            _ => Error::Unavailable(self.explain(error)),
        }
    }

    fn explain(&self, error: &io::Error) -> String {
        format!("the process that has {} open does not answer on its control socket: {error}", self.0.display())
    }
}

#[async_trait]
impl Store for Remote {
    async fn get(&self, key: &ItemKey, consistent: bool) -> Result<Metered<Option<Item>>> {
        self.call(Request::Get(key.clone(), consistent)).await
    }

    async fn batch_get(&self, table: &str, keys: &[Item], consistent: bool) -> Result<Metered<Batch>> {
        self.call(Request::BatchGet(table.into(), keys.into(), consistent)).await
    }

    async fn transact_get(&self, keys: &[ItemKey]) -> Result<Metered<Vec<Option<Item>>>> {
        self.call(Request::TransactGet(keys.into())).await
    }

    async fn query(&self, query: &Query) -> Result<Metered<Page>> {
        self.call(Request::Query(query.clone())).await
    }

    async fn scan(&self, scan: &Scan) -> Result<Metered<Page>> {
        self.call(Request::Scan(scan.clone())).await
    }

    async fn search(&self, search: &Search) -> Result<Metered<Hits>> {
        self.call(Request::Search(search.clone())).await
    }

    async fn write(&self, write: Arc<Write>) -> Result<Metered<Option<Item>>> {
        self.call(Request::Write(Arc::unwrap_or_clone(write))).await
    }

    async fn transact(&self, writes: Arc<[Write]>, token: &str) -> Result<Metered<()>> {
        self.call(Request::Transact(writes.to_vec(), token.into())).await
    }

    async fn batch_put(&self, table: &str, items: &[Item]) -> Result<Metered<Vec<Item>>> {
        self.call(Request::BatchPut(table.into(), items.into())).await
    }
}

#[async_trait]
impl TableAdmin for Remote {
    fn change_log(&self) -> Option<&dyn ChangeLog> {
        Some(self)
    }

    async fn list_tables(&self) -> Result<Vec<Text>> {
        self.call(Request::ListTables).await
    }

    async fn describe_table(&self, table: &str) -> Result<Option<TableDefinition>> {
        self.call(Request::DescribeTable(table.into())).await
    }

    async fn create_table(&self, definition: &TableDefinition) -> Result<()> {
        self.call(Request::CreateTable(definition.clone())).await
    }

    async fn add_index(&self, table: &str, index: &IndexDefinition) -> Result<()> {
        self.call(Request::AddIndex(table.into(), index.clone())).await
    }

    async fn enable_ttl(&self, table: &str, attribute: &str) -> Result<()> {
        self.call(Request::EnableTtl(table.into(), attribute.into())).await
    }
}

#[async_trait]
impl ChangeLog for Remote {
    async fn read_log(&self, table: &str, from: u64) -> Result<LogPage> {
        self.call(Request::ReadLog(table.into(), from)).await
    }

    async fn erase_images(&self, images: &[ImageId]) -> Result<()> {
        self.call(Request::EraseImages(images.into())).await
    }
}
