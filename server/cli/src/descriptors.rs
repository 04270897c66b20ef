//! Making sure that connections cannot use up the file descriptors that the backend needs.

use std::num::NonZeroUsize;

use leadkey_grpc::Limits;
use rustix::process::{Resource, getrlimit, setrlimit};

/// For the engine's files, connections to DynamoDB, and the HTTP listeners.
const RESERVED: u64 = 4096;

/// Raises the process's limit, commonly 1,024, and lowers `limits.connections` if that is still too few.
pub fn fit(limits: &mut Limits) {
    let mut files = getrlimit(Resource::Nofile);
    let wanted = RESERVED.saturating_add(limits.connections.get() as u64);
    if files.current.is_some_and(|current| current < wanted) {
        files.current = Some(wanted.min(files.maximum.unwrap_or(wanted)));
        // A refusal shows in the limit that is read next.
        let _ = setrlimit(Resource::Nofile, files);
    }
    let Some(allowed) = getrlimit(Resource::Nofile).current else { return };
    let room = NonZeroUsize::new((allowed - RESERVED.min(allowed / 2)) as usize).unwrap_or(NonZeroUsize::MIN);
    if room < limits.connections {
        tracing::warn!(open_files = allowed, connections = room, "the limit on open files lowers limits.connections");
        limits.connections = room;
    }
}
