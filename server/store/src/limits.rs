//! DynamoDB's limits, which hold on every backend.

pub const ITEM_BYTES: usize = 400 * 1024;
pub const PARTITION_KEY_BYTES: usize = 2048;
pub const SORT_KEY_BYTES: usize = 1024;
/// A top-level value is at level 1.
pub const NESTING: usize = 32;
pub const PAGE_BYTES: usize = 1024 * 1024;
pub const BATCH_GET_KEYS: usize = 100;
pub const BATCH_PUT_ITEMS: usize = 25;
pub const BATCH_BYTES: usize = 16 * 1024 * 1024;
pub const TRANSACTION_ACTIONS: usize = 100;
pub const TRANSACTION_BYTES: usize = 4 * 1024 * 1024;
pub const TRANSACTION_TOKEN_CHARACTERS: usize = 36;
pub const NAME_BYTES: usize = 65535;
pub const EXPRESSION_BYTES: usize = 4096;
/// Operators and functions, in each of an update and its condition.
pub const EXPRESSION_OPERATORS: usize = 300;
/// An item whose TTL is further in the past than this never expires.
pub const TTL_AGE_SECONDS: u64 = 5 * 365 * 24 * 3600;
pub const SCAN_SEGMENTS: u32 = 1_000_000;
pub const GLOBAL_INDEXES: usize = 20;
pub const LOCAL_INDEXES: usize = 5;
/// In each of the partition key and the sort key of a global index.
pub const INDEX_KEY_ATTRIBUTES: usize = 4;
pub const INCLUDED_IN_ONE_INDEX: usize = 20;
/// Over all indexes of a table.
pub const INCLUDED_ATTRIBUTES: usize = 100;
/// Also the most that one partition key value may hold in a table with a local index.
pub const PARTITION_BYTES: u64 = 10 << 30;
pub const PARTITION_READ_UNITS: u32 = 3000;
pub const PARTITION_WRITE_UNITS: u32 = 1000;
pub const VECTOR_INDEXES: usize = 5;
pub const VECTOR_DIMENSIONS: u32 = 4096;
pub const VECTOR_FILTERS: usize = 18;
pub const SEARCH_RESULTS: u32 = 100;
