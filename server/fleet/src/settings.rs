//! The `[fleet]` section.

use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use leadkey_auth::file::{SETTINGS_MB, read_text};
use redis::{Client, IntoConnectionInfo};
use serde::Deserialize;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// `redis://`, `rediss://` or `unix://`.
    pub url: String,
    pub password_file: Option<PathBuf>,
    /// Sidecars of one name share budgets. Give each deployment on a server its own.
    #[serde(default = "default_name")]
    pub name: String,
    /// How many sidecars to assume until the link has first been up.
    pub expected_replicas: Option<NonZeroU16>,
}

fn default_name() -> String {
    "leadkey".into()
}

/// Leaves out the URL, which can hold a password.
impl std::fmt::Debug for Settings {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Settings").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Settings {
    /// Reads no file, and connects to nothing.
    pub fn check(&self) -> Result<(), String> {
        self.url.as_str().into_connection_info().map(drop).map_err(explain)
    }

    pub(crate) fn client(&self, base: &Path) -> Result<Client, String> {
        let mut info = self.url.as_str().into_connection_info().map_err(explain)?;
        if let Some(file) = &self.password_file {
            let file = base.join(file);
            let text = read_text(&file, SETTINGS_MB)
                .map_err(|error| format!("fleet.password_file: cannot read {}: {error}", file.display()))?;
            let login = info.redis_settings().clone().set_password(text.trim_start_matches('\u{feff}').trim());
            info = info.set_redis_settings(login);
        }
        let tcp = info.tcp_settings().clone().set_nodelay(true);
        Client::open(info.set_tcp_settings(tcp)).map_err(explain)
    }
}

fn explain(error: redis::RedisError) -> String {
    format!("fleet.url must look like redis://host:6379 or rediss://host:6379: {error}")
}
