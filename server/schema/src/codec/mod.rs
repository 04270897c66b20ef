//! Protobuf to items and back, each in one pass.

mod decode;
mod encode;
mod json;
mod scalar;
pub mod wire;

pub use encode::map_key;
pub(crate) use scalar::from_float;
