//! Making sure that connections cannot use up the file descriptors that the backend needs.

use std::num::NonZeroUsize;

use rustix::process::{Resource, getrlimit, setrlimit};

use crate::config::{Backend, Config};

/// For the engine's files, the HTTP listeners, and whatever else is not counted.
const RESERVED: u64 = 4096;

/// Raises the process's limit, commonly 1,024, and lowers `limits.connections` if that is still too few.
pub fn fit(Config { limits, store, .. }: &mut Config) {
    let reserved = match store {
        // As many again for STS.
        Some(Backend::DynamoDb(settings)) => RESERVED + 2 * u64::from(settings.connections.get()),
        _ => RESERVED,
    };
    let mut files = getrlimit(Resource::Nofile);
    let wanted = reserved.saturating_add(limits.connections.get() as u64);
    if files.current.is_some_and(|current| current < wanted) {
        files.current = Some(wanted.min(files.maximum.unwrap_or(wanted)));
        // A refusal shows in the limit that is read next.
        let _ = setrlimit(Resource::Nofile, files);
    }
    let Some(allowed) = getrlimit(Resource::Nofile).current else { return };
    let room = NonZeroUsize::new((allowed - reserved.min(allowed / 4 * 3)) as usize).unwrap_or(NonZeroUsize::MIN);
    if room < limits.connections {
        tracing::warn!(open_files = allowed, connections = room, "the limit on open files lowers limits.connections");
        limits.connections = room;
    }
}
