//! Links Leadkey sidecars through Valkey or Redis.
