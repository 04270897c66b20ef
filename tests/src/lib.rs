//! The harness for tests that drive the real `leadkey` binary. Everything it starts listens on loopback.
//!
//! ```ignore
//! on_each_backend! {
//!     async fn a_created_product_can_be_read(backend) {
//!         let shop = Setup::shop(backend).config("[cache]\nmax_mb = 8").start().await;
//!         let ann = shop.user("acme", "ann");
//!         ann.call("CreateProduct", json!({"product": {"sku": "A1", "stock": 3}})).await.ok();
//!         assert_eq!(ann.call("GetProduct", json!({"sku": "A1"})).await.ok()["stock"], "3");
//!         shop.user("globex", "bob").call("GetProduct", json!({"sku": "A1"})).await.refused("NOT_FOUND");
//!     }
//! }
//! ```

// A panic is how a test fails.
#![allow(clippy::unwrap_used)]

mod background;
mod caller;
mod command;
mod dev;
mod endpoint;
mod faults;
mod issuer;
mod process;
mod proxy;
mod raw;
mod redis;
mod reply;
mod s3;
mod setup;
mod sidecar;
mod sts;
mod wait;
mod watching;

pub use background::{Background, Port, http_client};
pub use caller::Caller;
pub use command::{CAPS, Output, leadkey, leadkey_under, repository, run};
pub use dev::Dev;
pub use endpoint::Endpoint;
pub use faults::{Fault, Gate, Request};
pub use issuer::Issuer;
pub use process::{Process, allow_all_files, aws_environment, process_counter, python};
pub use proxy::Proxy;
pub use raw::{RawCall, RawConnection};
pub use redis::Redis;
pub use reply::{Refusal, Reply};
pub use rustix::process::Signal;
pub use s3::{Moment, Objects, S3};
pub use setup::{Backend, Deployment, Setup};
pub use sidecar::Sidecar;
pub use sts::Sts;
pub use wait::eventually;
pub use watching::Watching;

/// Makes each `async fn name(backend) { .. }` three tests: `name::engine`, `name::dynoxide` and `name::moto`.
#[macro_export]
macro_rules! on_each_backend {
    ($($(#[$attribute:meta])* async fn $name:ident($backend:ident) $body:block)*) => {$(
        $crate::on_engine_and_dynoxide! {
            @one $(#[$attribute])* $name($backend) $body
            #[tokio::test]
            #[ignore = "needs moto"]
            async fn moto() {
                super::$name($crate::Backend::Moto).await
            }
        }
    )*};
}

/// As [`on_each_backend`], for requests on which moto crashes, such as a comparison with a value of another type.
#[macro_export]
macro_rules! on_engine_and_dynoxide {
    (@one $(#[$attribute:meta])* $name:ident($backend:ident) $body:block $($more:item)*) => {
        $(#[$attribute])*
        async fn $name($backend: $crate::Backend) $body

        mod $name {
            #[tokio::test]
            async fn engine() {
                super::$name($crate::Backend::Engine).await
            }

            #[tokio::test]
            async fn dynoxide() {
                super::$name($crate::Backend::Dynoxide).await
            }

            $($more)*
        }
    };
    ($($(#[$attribute:meta])* async fn $name:ident($backend:ident) $body:block)*) => {$(
        $crate::on_engine_and_dynoxide! { @one $(#[$attribute])* $name($backend) $body }
    )*};
}
