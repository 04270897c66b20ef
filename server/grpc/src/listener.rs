//! A TCP port or a Unix socket.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tokio::net::{TcpListener, TcpStream, UnixListener, UnixSocket, UnixStream};
use tokio_util::either::Either;

use crate::Address;

const BACKLOG: u32 = 1024;

pub(crate) type Socket = Either<TcpStream, UnixStream>;

pub struct Listener(Either<TcpListener, SocketFile>);

/// Removes its file when dropped.
struct SocketFile {
    listener: UnixListener,
    path: PathBuf,
}

impl Listener {
    /// `socket_mode` is the permission bits of a Unix socket's file.
    pub async fn bind(address: &Address, socket_mode: u32) -> io::Result<Self> {
        Ok(Self(match address {
            Address::Tcp(address) => Either::Left(TcpListener::bind(address).await?),
            Address::Unix(path) => Either::Right(SocketFile::bind(path, socket_mode).await?),
        }))
    }

    /// With the port that was chosen, where 0 was asked for.
    pub fn address(&self) -> io::Result<Address> {
        Ok(match &self.0 {
            Either::Left(listener) => Address::Tcp(listener.local_addr()?.to_string()),
            Either::Right(file) => Address::Unix(file.path.clone()),
        })
    }

    pub(crate) async fn accept(&self) -> io::Result<Socket> {
        match &self.0 {
            Either::Left(listener) => {
                let (stream, _) = listener.accept().await?;
                // This fails only where the peer has gone already, which the first read reports.
                let _ = stream.set_nodelay(true);
                Ok(Either::Left(stream))
            }
            Either::Right(file) => Ok(Either::Right(file.listener.accept().await?.0)),
        }
    }
}

impl SocketFile {
    async fn bind(path: &Path, mode: u32) -> io::Result<Self> {
        remove_if_stale(path).await?;
        let socket = UnixSocket::new_stream()?;
        socket.bind(path)?;
        // Before listening, so that nobody connects under looser permissions.
        fs::set_permissions(path, Permissions::from_mode(mode))?;
        Ok(Self { listener: socket.listen(BACKLOG)?, path: path.into() })
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// A killed server leaves its socket file behind. Anything else at the path is not ours to remove.
async fn remove_if_stale(path: &Path) -> io::Result<()> {
    let Ok(found) = fs::symlink_metadata(path) else { return Ok(()) };
    if !found.file_type().is_socket() {
        return Err(io::Error::other("a file that is not a socket is in the way"));
    }
    match UnixStream::connect(path).await {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) => Err(error),
        Ok(_) => Err(io::Error::new(ErrorKind::AddrInUse, "another process is listening there")),
    }
}
