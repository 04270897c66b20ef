//! Where objects are kept: under a prefix in S3, or in a directory. Names here are relative to that.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use metrics::{counter, histogram};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload};

use crate::error::if_present;
use crate::workers::blocking;
use crate::{Error, Result, Settings, off_thread, s3};

const DEFAULT_PREFIX: &str = "leadkey";
/// Hashing a shorter body for its signature does not hold up other calls.
const SIGNED_IN_PLACE_BYTES: usize = 512 << 10;

#[derive(Clone)]
pub struct Bucket {
    store: Arc<dyn ObjectStore>,
    prefix: String,
    directory: Option<PathBuf>,
    /// For messages.
    pub place: String,
}

pub(crate) struct Entry {
    /// The last segment of its name.
    pub name: String,
    pub bytes: u64,
    /// By the clock of whatever keeps the objects.
    pub written: SystemTime,
}

impl Bucket {
    /// `None` where the settings name no bucket. Sends nothing to S3.
    pub async fn s3(settings: &Settings, table_region: Option<&str>) -> Result<Option<Self>> {
        let Some(bucket) = &settings.bucket else { return Ok(None) };
        let prefix = Self::prefix(settings)?;
        let store = Arc::new(s3::connect(bucket, settings, table_region).await?);
        Ok(Some(Self { store, place: format!("s3://{bucket}/{prefix}"), prefix, directory: None }))
    }

    /// The settings' prefix, once they are known to be well formed.
    pub fn prefix(settings: &Settings) -> Result<String> {
        let refuse = |problem: &str| Err(Error::Failed(format!("large.{problem}")));
        let is_name = |name: &str| {
            !name.trim_matches('.').is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
        };
        let prefix = settings.prefix.as_deref().unwrap_or(DEFAULT_PREFIX).trim_matches('/');
        let is_url = |url: &String| url.starts_with("http://") || url.starts_with("https://");
        match settings.first_key_of_s3() {
            Some(key) if settings.bucket.is_none() => refuse(&format!("{key} has no effect without large.bucket")),
            _ if !settings.bucket.as_deref().is_none_or(is_name) => {
                refuse("bucket is the name of a bucket alone, such as \"acme-documents\"")
            }
            _ if prefix.len() > 256 || !prefix.split('/').all(is_name) => {
                refuse("prefix takes up to 256 letters, digits, `-`, `_`, `.` and `/`, such as \"leadkey/prod\"")
            }
            _ if !settings.endpoint.as_ref().is_none_or(is_url) => {
                refuse("endpoint is not a URL such as \"http://127.0.0.1:8333\"")
            }
            _ => Ok(prefix.into()),
        }
    }

    /// Each object is synced, with its folder, before it counts as written.
    pub fn directory(path: PathBuf) -> Result<Self> {
        let create = || fs::create_dir_all(&path).and_then(|()| File::open(path.join(".."))?.sync_all());
        create().map_err(|error| local_failure(&path, &error))?;
        let store = Arc::new(LocalFileSystem::new_with_prefix(&path)?.with_fsync(true));
        Ok(Self { store, prefix: String::new(), place: path.display().to_string(), directory: Some(path) })
    }

    fn path(&self, name: &str) -> Result<Path> {
        Path::parse(format!("{}/{name}", self.prefix)).map_err(|error| Error::Failed(error.to_string()))
    }

    pub(crate) async fn put(&self, name: &str, body: PutPayload) -> Result<()> {
        let (store, path, bytes) = (self.store.clone(), self.path(name)?, body.content_length());
        let put = measured("put", async move { store.put(&path, body).await.map(drop) });
        if self.directory.is_some() || bytes <= SIGNED_IN_PLACE_BYTES {
            put.await?;
        } else {
            let runtime = tokio::runtime::Handle::current();
            blocking(move || runtime.block_on(put)).await?;
        }
        counter!("leadkey_object_bytes_total", "operation" => "put").increment(bytes as u64);
        Ok(())
    }

    /// False where the name is taken.
    pub(crate) async fn create(&self, name: &str, body: PutPayload) -> Result<bool> {
        let path = self.path(name)?;
        measured("put", async {
            match self.store.put_opts(&path, body, PutMode::Create.into()).await {
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                outcome => outcome.map(|_| true),
            }
        })
        .await
    }

    /// Up to `most` bytes from the start of an object that is not empty.
    pub(crate) async fn get(&self, name: &str, most: usize) -> Result<(Bytes, Entry)> {
        let (path, options) = (self.path(name)?, GetOptions::new().with_range(Some(0..most as u64)));
        let (body, entry) = measured("get", async {
            let found = self.store.get_opts(&path, options).await?;
            let entry = Entry::from(found.meta.clone());
            Ok((found.bytes().await?, entry))
        })
        .await?;
        counter!("leadkey_object_bytes_total", "operation" => "get").increment(body.len() as u64);
        Ok((body, entry))
    }

    pub(crate) async fn delete(&self, name: &str) -> Result<()> {
        if_present(measured("delete", self.store.delete(&self.path(name)?)).await).map(drop)
    }

    /// The folders directly inside a folder, in order.
    pub(crate) async fn folders(&self, folder: &str) -> Result<Vec<String>> {
        let listed = measured("list", self.store.list_with_delimiter(Some(&self.path(folder)?))).await?;
        let mut names = Vec::from_iter(listed.common_prefixes.iter().filter_map(|it| it.filename().map(String::from)));
        names.sort_unstable();
        Ok(names)
    }

    /// The objects of a folder whose names come after `after`, in order.
    pub(crate) async fn list(&self, folder: &str, after: &str) -> Result<BoxStream<'static, Result<Entry>>> {
        let (offset, folder) = (self.path(&format!("{folder}/{after}"))?, self.path(folder)?);
        // SeaweedFS lists nothing after the folder's own name.
        let listed = match after {
            "" => self.store.list(Some(&folder)),
            _ => self.store.list_with_offset(Some(&folder), &offset),
        };
        let entries = listed
            .try_filter(move |meta| std::future::ready(meta.location.parent().as_ref() == Some(&folder)))
            .map_ok(Entry::from)
            .err_into();
        if self.directory.is_none() {
            return Ok(entries.boxed());
        }
        let mut entries: Vec<Entry> = entries.try_collect().await?;
        let sort = move || (entries.sort_unstable_by(|a, b| a.name.cmp(&b.name)), entries).1;
        Ok(stream::iter(off_thread(usize::MAX, sort).await).map(Ok).boxed())
    }

    /// Removes the files, at least this old, that a crash left half written. No listing shows them. S3 has none.
    pub(crate) async fn remove_drafts(&self, folder: &str, age: Duration) -> Result<()> {
        let Some(path) = self.directory.as_ref().map(|directory| directory.join(folder)) else { return Ok(()) };
        let remove = move |path: &PathBuf| {
            for entry in fs::read_dir(path)? {
                let entry = entry?;
                if entry.file_name().to_string_lossy().contains('#')
                    && entry.metadata().is_ok_and(|it| it.modified().is_ok_and(|at| at + age <= SystemTime::now()))
                {
                    fs::remove_file(entry.path())?;
                }
            }
            io::Result::Ok(())
        };
        blocking(move || match remove(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(local_failure(&path, &error)),
            _ => Ok(()),
        })
        .await
    }

    /// Makes the deletions in a folder durable, and removes it and its parent if that leaves them empty.
    pub(crate) fn tidy(&self, folder: &str) -> Result<()> {
        let Some(directory) = &self.directory else { return Ok(()) };
        let path = directory.join(folder);
        let is_left = |folder: &&std::path::Path| {
            folder == directory || fs::remove_dir(folder).is_err_and(|error| error.kind() != io::ErrorKind::NotFound)
        };
        let left = path.ancestors().find(is_left).unwrap_or(directory);
        File::open(left).and_then(|folder| folder.sync_all()).map_err(|error| local_failure(left, &error))
    }

    /// Whether a backup is copying the directory. It holds a shared lock on it, and nothing is collected meanwhile.
    pub(crate) fn is_being_copied(&self) -> bool {
        let is_free = |path| File::open(path).is_ok_and(|folder| folder.try_lock().is_ok() && folder.unlock().is_ok());
        self.directory.as_ref().is_some_and(|path| !is_free(path))
    }
}

impl From<ObjectMeta> for Entry {
    fn from(meta: ObjectMeta) -> Self {
        let name = meta.location.filename().unwrap_or_default().into();
        Self { name, bytes: meta.size, written: meta.last_modified.into() }
    }
}

async fn measured<T>(operation: &'static str, request: impl Future<Output = object_store::Result<T>>) -> Result<T> {
    let began = Instant::now();
    let answer = request.await.map_err(Error::from);
    let outcome = match &answer {
        Ok(_) => "ok",
        Err(Error::Missing) => "missing",
        Err(_) => "failed",
    };
    counter!("leadkey_object_requests_total", "operation" => operation, "outcome" => outcome).increment(1);
    histogram!("leadkey_object_request_duration_seconds", "operation" => operation).record(began.elapsed());
    answer
}

fn local_failure(path: &std::path::Path, error: &io::Error) -> Error {
    Error::Failed(format!("{}: {error}", path.display()))
}
