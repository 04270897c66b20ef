//! Answers the control socket.

use std::convert::Infallible;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leadkey_store::{ChangeLog, Error, Result, Store, TableAdmin};
use serde::Serialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use super::{Request, SOCKET, at_socket};
use crate::Engine;
use crate::engine::blocking;
use crate::recovery::Frames;

/// Above the JSON of the largest batch.
const REQUEST_BYTES: u64 = 128 << 20;

/// Removes the socket when dropped.
pub struct Listener {
    socket: UnixListener,
    path: PathBuf,
}

impl Listener {
    /// The caller holds the directory's lock, so a socket that is there was left by a crash.
    pub fn bind(directory: &Path) -> io::Result<Self> {
        let path = directory.join(SOCKET);
        if path.try_exists()? {
            fs::remove_file(&path)?;
        }
        let listener = Self { socket: at_socket(directory, UnixListener::bind)?, path };
        fs::set_permissions(&listener.path, Permissions::from_mode(0o600))?;
        Ok(listener)
    }

    pub async fn serve(&self, engine: &Engine) -> Infallible {
        loop {
            match self.socket.accept().await {
                // A client that has gone needs no answer.
                Ok((connection, _)) => {
                    drop(tokio::spawn(answer(engine.clone(), self.path.with_file_name(""), connection)))
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection on the control socket");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

async fn answer(engine: Engine, directory: PathBuf, mut connection: UnixStream) -> io::Result<()> {
    let mut text = Vec::new();
    (&mut connection).take(REQUEST_BYTES).read_to_end(&mut text).await?;
    let reply = match serde_json::from_slice(&text) {
        Ok(Request::Get(key, consistent)) => json(engine.get(&key, consistent).await),
        Ok(Request::BatchGet(table, keys, consistent)) => json(engine.batch_get(&table, &keys, consistent).await),
        Ok(Request::TransactGet(keys)) => json(engine.transact_get(&keys).await),
        Ok(Request::Query(query)) => json(engine.query(&query).await),
        Ok(Request::Scan(scan)) => json(engine.scan(&scan).await),
        Ok(Request::Search(search)) => json(engine.search(&search).await),
        Ok(Request::Write(write)) => json(engine.write(write.into()).await),
        Ok(Request::Transact(writes, token)) => json(engine.transact(writes.into(), &token).await),
        Ok(Request::BatchPut(table, items)) => json(engine.batch_put(&table, &items).await),
        Ok(Request::ListTables) => json(engine.list_tables().await),
        Ok(Request::DescribeTable(table)) => json(engine.describe_table(&table).await),
        Ok(Request::CreateTable(definition)) => json(engine.create_table(&definition).await),
        Ok(Request::AddIndex(table, index)) => json(engine.add_index(&table, &index).await),
        Ok(Request::EnableTtl(table, attribute)) => json(engine.enable_ttl(&table, &attribute).await),
        Ok(Request::ReadLog(table, from)) => json(engine.read_log(&table, from).await),
        Ok(Request::EraseImages(images)) => json(engine.erase_images(&images).await),
        Ok(Request::Partitions) => json(engine.partitions()),
        Ok(Request::Backup) => return send_backup(&engine, &directory, connection).await,
        Err(error) => json::<()>(Err(Error::Invalid(format!("the serving leadkey cannot read the request: {error}")))),
    };
    connection.write_all(&reply?).await
}

fn json<T: Serialize>(reply: Result<T>) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&reply)?)
}

async fn send_backup(engine: &Engine, directory: &Path, mut connection: UnixStream) -> io::Result<()> {
    let mut frames = Frames::of(&*engine.core.view().map_err(io::Error::other)?, directory)?;
    loop {
        let (frame, rest) = blocking(move || Ok((frames.next(), frames))).await.map_err(io::Error::other)?;
        let Some(frame) = frame else { return Ok(()) };
        connection.write_all(&frame).await?;
        frames = rest;
    }
}
