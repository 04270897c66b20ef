//! Protobuf to items and back, each in one pass.

mod decode;
mod encode;
mod json;
mod overlay;
mod scalar;
pub mod wire;

pub use encode::NO_ETAG;
pub use overlay::{Overlay, Unpopulated};
pub(crate) use scalar::from_float;
