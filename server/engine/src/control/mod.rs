//! A socket in the data directory, through which commands use an engine that another process has open.
//!
//! Whoever can open the directory's files may use it. A connection carries one JSON request and its reply.

mod remote;
mod server;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use leadkey_store::{ImageId, IndexDefinition, Item, ItemKey, Query, Scan, Search, TableDefinition, Text, Write};
pub use remote::Remote;
use serde::{Deserialize, Serialize};
pub use server::Listener;

const SOCKET: &str = "control.sock";

/// The reply is the method's `Result` in JSON, except that of `Backup`, which is the backup itself.
#[derive(Serialize, Deserialize)]
enum Request {
    Get(ItemKey, bool),
    BatchGet(Text, Vec<Item>, bool),
    TransactGet(Vec<ItemKey>),
    Query(Query),
    Scan(Scan),
    Search(Search),
    Write(Write),
    Transact(Vec<Write>, Text),
    BatchPut(Text, Vec<Item>),
    ListTables,
    DescribeTable(Text),
    CreateTable(TableDefinition),
    AddIndex(Text, IndexDefinition),
    EnableTtl(Text, Text),
    ReadLog(Text, u64),
    EraseImages(Vec<ImageId>),
    Partitions,
    Backup,
}

/// A socket's address holds about 100 bytes, so a longer path is reached through the open directory.
fn at_socket<T>(directory: &Path, open: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let path = directory.join(SOCKET);
    if path.as_os_str().len() < 100 {
        return open(path);
    }
    let directory = File::open(directory)?;
    open(format!("/proc/self/fd/{}/{SOCKET}", directory.as_raw_fd()).into())
}
