//! The annotations of `leadkey/v1/options.proto`, as Rust values.
//!
//! The test `options` generates the file's own types. prost generates nothing for extensions, so those are here.

#[rustfmt::skip]
#[allow(dead_code, clippy::all)]
mod generated;

use prost::Message;
use prost_reflect::DynamicMessage;

pub use self::generated::pattern::Operation as PatternOperation;
pub use self::generated::step::Operation as StepOperation;
pub use self::generated::*;

/// Reads our extension out of a descriptor's options.
pub(crate) fn read<T: Message + Default>(options: DynamicMessage) -> T {
    // The compiler has checked the options against the bundled file, from which these types come.
    options.transcode_to().unwrap_or_default()
}

#[derive(Message)]
pub(crate) struct OnFile {
    #[prost(message, repeated, tag = "51730")]
    pub tables: Vec<Table>,
}

#[derive(Message)]
pub(crate) struct OnMessage {
    #[prost(message, optional, tag = "51730")]
    pub entity: Option<Entity>,
}

#[derive(Message)]
pub(crate) struct OnField {
    #[prost(bool, tag = "16")]
    pub debug_redact: bool,
    #[prost(message, optional, tag = "51730")]
    pub field: Option<Field>,
}

#[derive(Message)]
pub(crate) struct OnEnumValue {
    #[prost(string, optional, tag = "51730")]
    pub stored_as: Option<String>,
}

#[derive(Message)]
pub(crate) struct OnService {
    #[prost(message, optional, tag = "51730")]
    pub access: Option<Access>,
}

#[derive(Message)]
pub(crate) struct OnMethod {
    #[prost(int32, tag = "34")]
    pub idempotency_level: i32,
    #[prost(message, optional, tag = "51730")]
    pub pattern: Option<Pattern>,
}

/// `google.protobuf.MethodOptions.IdempotencyLevel.IDEMPOTENT`
pub(crate) const IDEMPOTENT: i32 = 2;
