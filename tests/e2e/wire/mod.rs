//! The transport: listeners, metadata, limits, health, reflection and stock clients.

mod limits;
mod listeners;
mod metadata;
mod stock_clients;
pub mod tls;
