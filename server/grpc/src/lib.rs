//! Serves a Leadkey gateway over gRPC, and calls one.
//!
//! Connections are accepted here and handed to hyper, so that they can be counted and their certificates replaced.
//! tonic reads the messages, and serves health and reflection.

mod address;
mod batched;
pub mod client;
mod codec;
mod connection;
mod counted;
pub mod dev;
mod health;
mod large;
mod limits;
mod listener;
mod masks;
pub mod metadata;
mod reflection;
mod server;
mod streaming;
mod tls;
pub mod trace;
mod unary;

pub use address::Address;
pub use limits::Limits;
pub use listener::Listener;
pub use server::{Options, Server};
pub use tls::{Tls, TlsError, TlsSettings};
